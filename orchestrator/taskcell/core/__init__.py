"""The nouns that every layer shares, their errors, and the interfaces that upper layers implement.

A noun is a frozen `Value` that checks itself, so a layer that holds one need not check it again. `task` is
what is asked for, `events` what is logged on the way, and `result` what comes back. `documents` reads any of
them from a person's YAML or JSON, and `text` makes foreign text safe to show.

Clients import this package, so it stays cheap to load. Many of its values are stored or signed: a new field
needs a default, and no field may go.
"""
