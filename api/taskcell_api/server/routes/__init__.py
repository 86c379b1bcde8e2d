"""The routes under /v1, a module for each subject, as thin as can be over `taskcell.fleet`.

A route's docstring is its OpenAPI text. One that blocks is a plain function, which FastAPI runs in a thread.
The scope that each needs is in `guards.scopes`.
"""
