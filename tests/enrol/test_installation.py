from types import SimpleNamespace

import pytest

from taskcell.core.errors import Conflict
from taskcell_api.enrol.installation import install


@pytest.mark.parametrize(("hostname", "name"), [("Build_7.corp.example", "build-7"), ("n" * 63, "n" * 50)])
def test_a_worker_is_named_for_its_machine_however_long_that_name_is(hostname, name):
    machine = SimpleNamespace(run=lambda *_, **__: f"hostname {hostname}")
    full = SimpleNamespace(is_alive=lambda _: True)
    with pytest.raises(Conflict, match=f"a live host named {name}\\."):
        install(machine, full, SimpleNamespace(flags={}), print)
