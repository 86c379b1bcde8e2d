"""A commit's parts: its submodules and its Git LFS content, which it names by hash and does not hold.

`declared` reads what a commit names, and `gathering` brings that to the host: from the submitter's `clones`,
from an upload that `enclosing` filled, or from a server. `.gitmodules` and `.lfsconfig` are a stranger's
words, so `urls` reads them and `reach` decides whether the host may go there, and with what token.
LFS content travels by `batch`, lies in a `store`, and goes out with a change by `handover`.
"""
