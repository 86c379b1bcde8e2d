"""Who may steer or stop a run while it lasts.

`switch` alone holds the run's policy, its open `approvals` and its `budgets`, so each decision sees one
version of them. `amendments` says which changes the policy can take, and `steps` logs a change before it
takes effect. `halt` ends whatever the run is doing, and leaves it able to save its work.
"""
