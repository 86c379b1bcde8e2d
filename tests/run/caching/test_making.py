from contextlib import nullcontext
from dataclasses import dataclass

import pytest

from taskcell.run.caching import making


class Reached(Exception):
    pass


@dataclass
class StoppingVm:
    environment: dict

    async def run_setup(self):
        raise Reached(self.environment)


async def test_pnpm_stores_no_results_of_install_scripts_whatever_the_task_sets(monkeypatch, tmp_path):
    vm = StoppingVm({"OWN": "1", "npm_config_side_effects_cache": "true"})
    monkeypatch.setattr(making, "open_vm", lambda *_: nullcontext(vm))
    with pytest.raises(Reached) as reached:
        await making.make_layer(None, {}, tmp_path)
    names = ("OWN", "npm_config_side_effects_cache", "pnpm_config_side_effects_cache")
    assert [reached.value.args[0][name] for name in names] == ["1", "false", "false"]
