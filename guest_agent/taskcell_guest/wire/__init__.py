"""The protocol between host and guest. Both sides run this same code.

One byte stream carries many streams, which either side may open. From the bottom up:

    backlog      a queue of bytes that seldom copies them
    frames       bytes <-> frames; no I/O
    descriptor   the only code that reads or writes a file descriptor
    link         frames over a descriptor, with a bounded send queue
    stream       one flow-controlled stream
    channel      all the streams of one connection, and the services that answer them
    messages     what the built-in services say on their streams
    clock        deadlines that do not count a pause

Nothing here trusts its peer. What a peer can make us hold is bounded by `MAX_STREAMS` windows, one
frame and the send queue.
"""

VERSION = 2
VSOCK_PORT = 1024
