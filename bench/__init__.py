"""What taskcell adds to the bare parts beneath it: `make bench`. docs/performance.md gives the method.

`rows` says what is measured and against which target. Each module of `subjects` sets up the real product,
measures one or two rows beside their baselines, and runs in a process of its own, so that none inherits
another's memory or threads. `baselines` holds the programs that the product is compared with.
"""
