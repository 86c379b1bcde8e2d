"""Takes a task from its submission to its recorded result, on one machine or on many.

    API -> submissions -> tasks -> records   the truth: tasks, and the runs that `succession` gives each
                       -> follow_ups, images pin a task's parent and its image
           scheduler -> rounds -> placement  gives a waiting run a session on a host that has room
                     -> queue                carries its id to that host
           worker -> attempt -> sessions     carries it out, for as long as `leases` keeps its session
                             -> staging      brings it its upload, image and earlier runs' bundles
                             -> custody      gets its evidence off the host; `salvage` is the way back
    API -> control                           the only way to a live run: the worker itself, or a `link` to it
        -> listing, search                   a project's tasks, narrowed by filters or by words
        -> bundles                           what finished runs left, until `collector` removes it

`standalone` puts all of it in one process, on SQLite. `api_node` and `worker_node` are its two halves, on
PostgreSQL and S3.

The queue may hand a run over twice, or long after it has ended. That is harmless, because a host can start,
deliver or finish a run only while it has the run's session. A run is never resumed: its VM died with its
worker, so whoever gets its session next seals what is left, and the task may get another run.
"""
