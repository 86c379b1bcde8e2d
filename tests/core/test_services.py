import pytest

from taskcell.core.documents import from_flags
from taskcell.core.errors import BadInput
from taskcell.core.task import TaskSpec


def spec(**fields):
    return from_flags(TaskSpec, {"repo": "/r", "prompt": "p", **fields})


def test_every_way_to_write_a_preset_means_the_same():
    forms = ["postgres", ["postgres"], [{"name": "postgres"}]]
    assert len({spec(services=form).model_dump_json() for form in forms}) == 1


def test_the_tasks_variables_win_over_a_services():
    variables = spec(services="postgres", env=["PGUSER=me", "EMPTY=", "SUM=a=b"]).variables
    assert variables.items() >= {"PGUSER": "me", "PGHOST": "127.0.0.1", "EMPTY": "", "SUM": "a=b"}.items()


def test_only_presets_are_installed():
    assert spec(services=[{"name": "web", "run": "serve", "port": 80}]).preparation is None
    assert "set -- postgres redis\n" in spec(services=["redis", "postgres"], prepare="true").preparation


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"services": ["postgresql"]}, "did you mean postgres"),
        ({"services": ["mysql"]}, "give `run`, or use postgres or redis"),
        ({"services": [{"name": "web", "run": "serve"}]}, "give `port`, or a `ready` command"),
        ({"services": [{"name": "redis", "port": 1}]}, "has its usual port"),
        ({"services": ["redis", "redis"]}, "two services are named redis"),
        ({"env": ["TOKEN"]}, "write each as NAME=VALUE"),
        ({"env": {"A-B": "x"}}, "no variable's name"),
        ({"env": {"A": "x" * 20_000}}, "over 16 KiB"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(fields, message):
    with pytest.raises(BadInput, match=message):
        spec(**fields)
