"""A run's page, and the pages that reach whatever it leaves out.

The views are those of `summary.html`. `reading` feeds them the log once, however many people watch, and
`conversation` adds what the agent and the model said. Nothing is taken on trust from a bundle because it
is shown: `verification` checks it afterwards, against the keys that this server trusts.
"""
