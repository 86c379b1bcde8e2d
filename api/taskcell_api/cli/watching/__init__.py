"""The commands that look at tasks, and how a task is shown.

`progress` follows one while it runs, and `many_runs` and `scoreboard` several. `ending` says how one ended,
and `next_steps` what to do about it.
"""
