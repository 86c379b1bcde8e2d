"""Tells a project's receivers of finished runs and waiting approvals, at least once.

    targets     where an admin wants events to go
    events      puts an event in the outbox; a result's goes in with the result, in one transaction
    outbox      the deliveries, and the claims by which any number of nodes share them
    sender      drains the outbox, with a lane for each webhook
    posting     one signed try

Clients import `views`, so this package itself loads nothing.
"""
