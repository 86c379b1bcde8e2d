"""What a node tells its operator.

`metrics` and `trends` come from the records, so every node gives the same. `readiness` is the node's own, and
so is its log: `json_logs` writes that, and `redaction` keeps credentials out of it.
"""
