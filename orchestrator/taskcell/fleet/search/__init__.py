"""Full-text search over finished runs.

    passages    what of a bundle is worth finding, within a budget
    words       what counts as a word, in passages and in queries alike; pure
    index       adds a run's passages to the records, and takes them out with its bundle
    finding     answers a query

Words are made here and not by the database, so SQLite's FTS5 and PostgreSQL's tsvector give the same answers,
and no character of a query is ever an operator of theirs.
"""
