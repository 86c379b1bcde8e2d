"""A run's VMs, from an empty guest to one that can run the task's commands.

`run_vm` is the way in. A VM is launched (`starting`), joined to the run's `network`, made to trust the
gateway (`equip`, `authorities`), and given its `workspace` and `services`, while `witness` logs what its
kernel sees. `prepare` makes the disk that it starts from. Whatever a guest answers is hostile.
"""
