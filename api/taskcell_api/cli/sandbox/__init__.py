"""The commands that open a sandbox, and enter it or a running task's guest.

`execution` and `visits` join this process's `stdio` to a visit. `ssh` and `dsh` set up other programs to do
so themselves.
"""
