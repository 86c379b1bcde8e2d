import asyncio
from pathlib import Path

import pytest

from taskcell.core.errors import RunFailure
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.run.caching.inputs import Inputs
from taskcell.run.caching.layers import Layer, Layers
from taskcell.run.oversight.halt import Halt
from tests.support.journals import MemoryJournal

BROKEN = Reason(code=ReasonCode.SETUP_FAILED, message="setup failed")


def layers_with_one(halt, condemned):
    layers = Layers(MemoryJournal(), halt)
    layers.layer = Layer(Path("disk"), Path("pack"), {}, Inputs("make"), condemned.append)
    return layers


async def test_vms_that_are_set_up_at_once_each_fall_back_and_the_layer_is_condemned_once():
    condemned, on_layer = [], []
    layers = layers_with_one(Halt(), condemned)

    async def set_up():
        on_layer.append(failing := await layers.choose(None) is not None)
        await asyncio.sleep(0.001)
        if failing:
            raise RunFailure(BROKEN.code, BROKEN.message)
        layers.set_up()

    await asyncio.gather(layers.falling_back(set_up), layers.falling_back(set_up))
    assert (on_layer, len(condemned), layers.layer) == ([True, True, False, False], 1, None)


async def test_a_vm_that_anothers_failure_halts_does_not_blame_the_layer():
    halt, chosen = Halt(), []
    layers = layers_with_one(halt, [])

    async def set_up():
        chosen.append(await layers.choose(None))
        halt.trigger(BROKEN)
        halt.check()

    with pytest.raises(RunFailure):
        await layers.falling_back(set_up)
    assert chosen == [layers.layer]
