"""The benchmark on real Firecracker, for a machine without KVM: `python -m bench.lab start`.

It takes the arguments of `python -m bench`, and runs that inside the tests' emulated KVM host. What it writes
there is lost, so the table is its only output.
"""

import sys

from taskcell.core.home import Home
from tests.lab.host import run_in_lab

_LIMIT = 2 * 3600  # seconds

if __name__ == "__main__":
    finished = run_in_lab(
        [sys.executable, "-m", "bench", *sys.argv[1:]], Home.from_environment().cache, _LIMIT
    )
    sys.exit("The lab crashed, or ran out of time." if finished.status is None else finished.status)
