"""The commands for bundles and keys.

`verify` must work on a machine with nothing else, so it loads the client only to ask a server, as `signers`
and `recheck` may.
"""
