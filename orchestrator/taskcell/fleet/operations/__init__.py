"""What the API can do with a project's tasks, each call on behalf of a `Caller`.

`submissions` takes a task in: `admission` refuses one that could never run, `follow_ups` pins its parent,
and `tasks` records it. After that `listing` reads the records, `oversight` and `sandboxes` reach the live run
through `Control`, and `acceptances` delivers an ended one on a person's word.

`acceptable` and `parentage` are pure, so that a client can refuse before it asks.
"""
