import pytest

from taskcell.run.lineage.likeness import Message, first_difference, quiet


def on_messages(output):
    call = {"type": "tool_use", "id": "c", "name": "bash", "input": {"command": "make"}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": output}]}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def on_chat(output):
    call = {"id": "c", "function": {"name": "bash", "arguments": '{"command": "make"}'}}
    return [
        {"role": "system", "content": f"Not compared: {output}"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": output},
    ]


def difference(then, now):
    return first_difference(*([*map(Message.of, messages)] for messages in (then, now)))


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("2 passed in 0.03s", "2 passed in 11.20s"),
        ("real\t0m1.002s", "real\t1m0.450s"),
        ("ok (12 ms)\n  duration_ms: 3.25", "ok (140 ms)\n  duration_ms: 12.5"),
        ("2026-01-02T03:04:05.678Z", "2027-11-12T13:14:15.001Z"),
        ("Fri Dec 25 19:12:49 UTC 2026", "Sat Jan  2 09:00:01 UTC 2026"),
        ("-rw-r--r-- 1 agent agent 5 Dec 25 19:12 a", "-rw-r--r-- 1 agent agent 5 Jan  2 09:00 a"),
        ("<f at 0x7f3a2b1c9d60>", "<f at 0x7fa2c0ffee00>"),
        ("/tmp/tmpab_12xyz/out", "/tmp/tmpq9w8e7r6/out"),
        ("[main 1a2b3c4] Fix", "[main 9f8e7d6] Fix"),
    ],
)
def test_times_and_throwaway_names_are_noise(then, now):
    assert quiet(then) == quiet(now)


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("2 passed in 0.03s", "3 passed in 0.03s"),
        ("calc.py:12:3: error", "calc.py:13:3: error"),
        ("version 1.2.3", "version 1.2.4"),
        ("5 skipped", "6 skipped"),
        (f"{'a' * 64}  file", f"{'b' * 64}  file"),
    ],
)
def test_counts_places_versions_and_digests_are_not(then, now):
    assert quiet(then) != quiet(now)


@pytest.mark.parametrize("wire", [on_messages, on_chat])
def test_a_difference_names_the_tool_call_and_shows_only_the_lines_near_it(wire):
    before = "".join(f"line {number}\n" for number in range(5000))
    assert difference(wire(f"{before}took 1s"), wire(f"{before}took 2s")) is None
    found = difference(wire(f"{before}good"), wire(f"{before}bad\x1b[2J"))
    assert (found.tool, found.where) == ("bash", "`bash: make` gave another result")
    assert found.diff.splitlines()[:3] == [" line 4998", " line 4999", "-good"]
    assert "+bad" in found.diff
    assert "\x1b" not in found.diff


def test_a_long_line_is_shown_where_it_differs_and_a_long_diff_is_cut():
    found = difference(on_chat(f"{'x' * 9000}old"), on_chat(f"{'x' * 9000}new"))
    assert [line[-3:] for line in found.diff.splitlines()] == ["old", "new"]
    assert len(difference(on_chat("a\n" * 9000), on_chat("b\n" * 9000)).diff) < 200


@pytest.mark.parametrize(
    "odd", [None, 3, {"role": [], "content": [1, {"type": "tool_result"}], "tool_calls": 1}]
)
def test_an_extra_message_of_any_shape_is_a_difference(odd):
    assert difference(on_chat("same"), [*on_chat("same"), odd]).where.startswith("message 4")
