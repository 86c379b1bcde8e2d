"""The HTTP API under /v1, and the two servers that serve it.

`app` puts the `guards` before the `routes`. Where tasks run is a matter of the `backing`, which `local`
gives for one user on one machine, where `lifetime` decides when to stop, and `fleet` for many of each.
"""
