import pytest

from tests.compatibility.surface import LISTS, breaks, current, frozen


@pytest.mark.parametrize("name", LISTS)
def test_all_that_was_released_still_works(name):
    assert frozen(name)
    assert list(breaks(frozen(name), current(name))) == []


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        ("task wait? * run?", None),
        ("task wait? more? * host? run?", None),
        ("task? wait? run?", None),
        ("task wait?", "get has lost run"),
        ("task wait * run?", "get now requires wait"),
        ("task wait? * run? host", "get now requires host"),
        ("task more? wait? * run?", "get no longer starts with task, wait"),
        ("task * wait? run?", "get no longer starts with task, wait"),
    ],
)
def test_only_an_optional_addition_is_no_break(new, broken):
    found = breaks({"get": ["task", "wait?", "*", "run?"]}, {"get": new.split(), "new": []})
    assert list(found) == ([broken] if broken else [])


def test_a_removal_is_a_break():
    assert list(breaks({"get": []}, {})) == ["get is gone"]
