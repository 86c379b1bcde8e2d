from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskcell.core.images import (
    LocalImage,
    RegistryImage,
    UploadedImage,
    image_prefix,
    is_under,
    located_image,
    parse_image,
)

DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("text", "image"),
    [
        ("node", RegistryImage(None, "node")),
        ("team/node:22.1", RegistryImage(None, "team/node", "22.1")),
        ("docker://Registry.test:5000/a/b", RegistryImage("registry.test:5000", "a/b")),
        (f"localhost/a:v1@{DIGEST}", RegistryImage("localhost", "a", "v1", DIGEST)),
        ("http://registry.test/a", RegistryImage("registry.test", "a", plain_http=True)),
        ("[::1]:5000/a", RegistryImage("[::1]:5000", "a")),
        ("image.tar", LocalImage("image.tar")),
        ("./a:b c", LocalImage("./a:b c")),
        ("oci:layout:v1", LocalImage("layout", "oci", "v1")),
        ("docker-archive:/x.tar:a/b:c", LocalImage("/x.tar", "docker-archive", "a/b:c")),
        ("upload:" + "0" * 64, UploadedImage("upload:" + "0" * 64)),
    ],
)
def test_a_reference_says_where_the_image_is(text, image):
    assert parse_image(text) == image


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("Node:22", "lower case"),
        ("--insecure-policy", "lower case"),
        ("a@sha256:abc", "lower case"),
        ("dir:/etc", "no host name"),
        ("registry.test:99999/a", "no host name"),
        ("http://registry/a", "needs its port"),
        ("ftp://registry.test/a", "REGISTRY/NAME:TAG"),
        ("ada:hunter2@registry.test/a", "DOCKER_AUTH_CONFIG"),
        ("docker-daemon:a:b", "docker save"),
        ("oci:", "write a path"),
        ("a\nb", "control character"),
    ],
)
def test_a_bad_reference_is_refused_with_the_fix_and_is_not_quoted(text, fix):
    with pytest.raises(ValueError, match=fix) as refusal:
        parse_image(text)
    assert "hunter2" not in str(refusal.value)


@given(
    st.lists(st.sampled_from(["a", "b.c", "/", ":", "5", "@", ".", "http://", "oci:", DIGEST]), max_size=7)
)
def test_what_parses_is_written_back_with_the_same_meaning(parts):
    try:
        image = parse_image("".join(parts))
    except ValueError:
        return
    assert parse_image(str(image)) == image


def test_plain_http_is_for_loopback_or_when_asked():
    names = (
        "127.0.0.1:5000/a",
        "localhost/a",
        "[::1]/a",
        "http://r.test/a",
        "r.test/a",
        "127.0.0.1.test/a",
        "a",
    )
    assert [parse_image(name).insecure for name in names] == [True] * 4 + [False] * 3


def test_only_a_path_is_made_absolute():
    assert located_image("oci:../layout:v1", Path("/a/b")) == "oci:/a/layout:v1"
    assert located_image("team/node", Path("/a/b")) == "team/node"


@pytest.mark.parametrize(
    ("prefix", "inside", "outside"),
    [
        ("r.test/", ["r.test/a/b:1"], ["r.test:1/a", "r.test.evil/a", "http://r.test/a", "a"]),
        ("r.test/team", ["r.test/team", "r.test/team/a"], ["r.test/teams", "r.test/a/team"]),
        ("http://r.test", ["http://r.test/a", "r.test/a"], ["s.test/a"]),
        ("node", ["node:22"], ["nodes", "r.test/node"]),
        ("*", ["node", "team/a"], ["r.test/a"]),
    ],
)
def test_a_prefix_covers_whole_names_in_one_registry(prefix, inside, outside):
    assert [name for name in inside + outside if is_under(parse_image(name), image_prefix(prefix))] == inside
