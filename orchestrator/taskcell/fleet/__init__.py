"""Takes a task from its submission to its recorded result, on one machine or on many.

    API -> access        who is asking, and what their project lets them do
        -> operations    submits, lists and steers tasks
        -> records       the truth: tasks and their runs, in `tables`, shown as `views`
           scheduling    gives a waiting run a session on a host that has room, and carries its id there
           workers       carry it out, for as long as the session lasts
           storage       has its upload, and then its bundle; `images` has its image
    API -> control       the only way to a live run: the worker itself, or a `link` to it
        -> search, webhooks, monitoring      tell of what has happened

`nodes` puts these together: all in one process on SQLite, or as API nodes and workers on PostgreSQL and S3.

The queue may hand a run over twice, or long after it has ended. That is harmless, because a host can start,
deliver or finish a run only while it has the run's session. A run is never resumed: its VM died with its
worker, so whoever gets its session next seals what is left, and the task may get another run.
"""
