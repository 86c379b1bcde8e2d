"""The operator's commands.

`nodes` runs a server or a worker in this process, and `enrol` installs a worker elsewhere. `hosts` and `gc`
are calls of the client.
"""
