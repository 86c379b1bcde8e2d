"""The commands by which a person decides: `approvals`, `policies` and `accept`.

A request counts as a person's only with a person's token, or after `confirmation` at the terminal. `prompt`
asks while a task is watched, and `held` words the question. `policy_check` tries rules with no server.
"""
