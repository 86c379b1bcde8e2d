import base64
import json
from dataclasses import replace
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from taskcell.delivery.objects import PIECE
from taskcell.run.scrutiny.credentials import Needles, find_placeholders, find_values
from tests.support.repos import git

VALUE = 'made-up+value"0123456789?>~abcdef'
RAW = VALUE.encode()
CREDENTIALS = {
    "TOKEN": SecretStr(VALUE),
    "OTHER": SecretStr("another-made-up-value"),
    "SHORT": SecretStr("x"),
}
NEEDLES = Needles({"TOKEN": VALUE})
ENCODINGS = [
    bytes,
    base64.encodebytes,
    base64.urlsafe_b64encode,
    lambda raw: raw.hex().encode(),
    lambda raw: raw.hex(" ").upper().encode(),
    lambda raw: "".join(f"\\x{byte:02X}" for byte in raw).encode(),
    lambda raw: quote(raw).encode(),
    lambda raw: json.dumps(raw.decode("latin-1")).encode(),
    lambda raw: raw.decode("latin-1").encode("utf-16-be"),
]


@given(st.binary(max_size=70), st.binary(max_size=5), st.integers(1, 50))
def test_a_value_is_found_in_each_encoding_however_it_is_cut(before, after, size):
    for encode in ENCODINGS:
        text = encode(before + RAW + after)
        assert NEEDLES.among(text[at : at + size] for at in range(0, len(text), size)) == {"TOKEN"}
        assert not NEEDLES.among([encode(before + RAW[:-8] + after)])


@pytest.mark.parametrize(
    ("before", "after", "message", "place"),
    [
        ({}, {"a": "x", "b.bin": b"\xff" * (PIECE - 9) + RAW}, "Change", "TOKEN in b.bin"),
        ({}, {"link": ("120000", VALUE)}, "Change", "TOKEN in link"),
        ({}, {f"{VALUE}/a": "x"}, "Change", "TOKEN in the name of a file"),
        (
            {},
            {VALUE: VALUE},
            "Change",
            "TOKEN in the name of a file; TOKEN in a file whose name cannot be shown",
        ),
        ({}, {"a": "x"}, f"Use {VALUE}", "TOKEN in the commit's message"),
        ({"env": VALUE}, {}, "Change", "TOKEN in env, which held it at the base"),
    ],
)
async def test_the_reason_names_the_place_and_the_variable_but_not_the_value(
    changed, before, after, message, place
):
    [reason] = await find_values(*await changed(before, after, message), CREDENTIALS)
    assert reason.code == "secret_in_change"
    assert f"value of {place}. It was withheld" in reason.message
    assert "made-up" not in reason.message


async def test_a_value_that_a_later_commit_removes_is_found(changed):
    bench, first = await changed({}, {"a": "x", "env": VALUE})
    tree = git(bench.folder, "mktree", stdin=f"100644 blob {first.paths[0].new_object}\ta\n".encode())
    second = git(bench.folder, "commit-tree", tree, "-p", first.commit, "-m", "Remove it")
    [reason] = await find_values(
        bench, replace(first, commit=second, tree=tree, paths=first.paths[:1]), CREDENTIALS
    )
    assert "TOKEN in one of its commits" in reason.message


async def test_a_file_that_the_change_leaves_alone_is_not_its_fault(changed):
    assert await find_values(*await changed({"env": VALUE}, {"env": VALUE, "a": "x"}), CREDENTIALS) == ()


async def test_a_placeholder_counts_only_where_it_is_new(changed):
    made = await changed({"old": VALUE}, {"old": f"{VALUE} and more", "new": base64.b64encode(RAW)})
    [reason] = await find_placeholders(*made, {"TOKEN": VALUE})
    assert "placeholder of TOKEN in new. " in reason.message
