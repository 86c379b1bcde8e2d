"""The guest agent: PID 1 of every VM. It uses the standard library only.

    wire        the protocol, which the host imports too
    agent       answers hellos, and holds what the services share
    services    one module for each kind of stream that the host can open
    forward     local sockets whose connections become streams to the host
    network     the resolver, and the capture of all outgoing TCP
    trust       adds the run's certificate authorities to the image
    witness     reports process starts and file changes
    jobs        processes, each tree in a cgroup of its own
    roots       the two mount namespaces that jobs run in
    seed        what a scratch disk brings along from an earlier guest
    sifting     reduces what setup left to what is safe to cache
    platform    what differs between a VM and the tests' namespaces; `machine` is the VM's side

The agent has one thread and must keep to that: it forks without exec, and it switches mount namespaces.
"""
