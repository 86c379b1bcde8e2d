"""How a client's calls reach a server.

`messages` builds requests and reads answers, and `patience` says what may be repeated. Neither does any I/O.
A `connection` sends them through one of the `carriers`, which blocks or awaits. `remote_connection` goes to
an `address`. `local_connection` goes to the home's `local_server`, and starts or replaces that as needed.
"""
