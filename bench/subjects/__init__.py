"""Each module has `measure(trial)`, which yields the figures of its rows."""
