"""A project's own images, which its recipes build and its clients send.

`store` keeps each archive under a reference that never changes, and `names` points a name at the latest
build. `pins` settles at submission which archive or registry digest a task means, so a later build cannot
change a queued task. A run reaches the store only through `for_runs`.
"""
