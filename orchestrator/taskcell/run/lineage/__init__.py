"""Runs that are built from another's verified bundle. docs/follow-ups.md is the manual.

`heritage` takes over the parent's turns, tree and conversation, which is all that a resume or a fork needs.
`replay` gives the agent the parent's prompts again, and `recording` answers its model calls from the log.
`likeness` is pure, and says whether two conversations differ in anything but noise.
"""
