"""What people and programs touch. docs/compatibility.md says which parts of it they may rely on.

There is one path, from `cli` through `client` and `server` to `taskcell.fleet`: the CLI is a client like any
other, and starts a local server if it is given none. The server also serves `console` and `ssh`. `wire` has
the bodies that both ends share. Every command imports `client`, so that loads nothing of the server's.

`sandboxes` and `courier` are parts of the client: visits to a guest, and git to and from a server elsewhere.
`dsh` runs the user's own dsh against a sandbox, and `enrol` installs a worker over SSH.
"""
