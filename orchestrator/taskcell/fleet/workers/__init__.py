"""Carries out the runs that are placed on this host.

`worker` has a `hosted_run` for each, which takes its session (`sessions`), has what it needs brought here
(`staging`, `entrants`), runs it with `taskcell.run`, and records its result once `custody` has got the
evidence off the host. `salvage` is the way back, for the run of a host that was lost. `station` is what all
of a worker's runs share, and `housekeeping` keeps its disk from filling.
"""
