"""Who is asking, what each project stores, and what its members may ask of the host.

`tokens` and `browser_sessions` make a `Caller` of a credential. `vault` encrypts what is stored, and `trust`
has the keys that the fleet stands by.

`clearance` is the way in: each submission, answer, policy change and acceptance passes through it. It rests
on two pure modules, `naming` (what only an admin may name) and `destinations` (where a secret would go).
"""
