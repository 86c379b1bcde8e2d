"""What is too large for the database: uploads, bundles, and the copies of unfinished runs.

All of it is in `objects`, which is a bucket for a fleet and a folder for one machine, and passes through a
node's `scratch` folders. Whose an object is, and who may read it, is for the records alone to say.
`eviction` keeps a project within its limits, and `collector` removes what nothing needs.
"""
