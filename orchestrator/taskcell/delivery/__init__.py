"""Git in and out.

`repository` pins a task's base and opens where it lives: `local` never runs the hooks or programs of the
user's repository, and `remote` reaches a forge with the one token of its kind (`access`, `forges`).
`uploaded` is a repository that a client sent as a git bundle, which `packing` makes and opens.
`workbench` is the host's own bare repository for one run: the base goes in, the guest's hostile pack is
checked there, and the host makes the commit. Nothing is ever checked out on the host.
A `mirror` spares it fetching a `history` twice, within the bounds of `trimming`. `reading` gives admission
a commit's few files before there is a workbench, and `graph` the branches that hold it.

A `parcel` goes out in one order: its signed statements (`published`), the branch, the status, the pull
request. Each step may be repeated, which is how a crash is recovered from.
"""
