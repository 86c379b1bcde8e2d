"""The parties to the gateway's rows. Each is a process, so that none waits for another's interpreter.

    the subject, as the guest  --channel-->  `host`  --TCP-->  `origins`

The product's path begins at the channel: a unix socket, as a VMM gives the host, with the real wire protocol
at both ends. From there on all is as in a run: the policy switch, the gateway and the durable log. What is
left out is the VM, and the capture of TCP inside it.
"""
