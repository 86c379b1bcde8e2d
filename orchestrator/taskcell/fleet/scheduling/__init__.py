"""Decides which run goes to which host, and notices when a host is lost.

`scheduler` keeps playing `rounds`. Each is one transaction, in which the pure `placement` gives waiting runs
sessions on hosts with room, and then `queue` carries their ids there. A host keeps its sessions for as long
as it renews its `leases`. `succession` says which runs a task has, `capacity` what a machine takes, and
`hosts` is the operator's handle on them.
"""
