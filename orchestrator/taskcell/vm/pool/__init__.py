"""The warm pool: VMs that are started before anyone asks for them. docs/pool.md says what it promises.

`launcher` hands them out and replaces them. A `spare` is one waiting VM, and `demand` decides of which kinds
they should be. Refills run in the gaps between `starts`.
"""

from taskcell.vm.pool.demand import Kind
from taskcell.vm.pool.launcher import PooledLauncher

__all__ = ["Kind", "PooledLauncher"]
