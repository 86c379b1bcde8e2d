"""Puts the parts of a fleet together into processes.

`standalone` is all of it in one, on SQLite. `api_node` and `worker_node` are its two halves, on PostgreSQL
and S3, and each first joins the fleet that its `settings` name (`membership`). `node` is what the API stands
on in either case.
"""
