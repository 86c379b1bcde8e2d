"""What a request passes before its route, and what its answer passes after.

`gate` finds out who is asking, by a token, a socket's peer (`peers`) or a cookie (`browsers`), and holds them
to their `rates`. `limits` bounds the body, and `scopes` says who may call the route. `revocation` ends a long
answer when its token does, and `headers` tells browsers what they may not do with one.
"""
