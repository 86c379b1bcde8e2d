import fnmatch
import ipaddress
from contextlib import suppress
from urllib.parse import unquote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from taskcell.policy.addresses import address_allowed, beside_a_mirror
from taskcell.policy.globs import Glob
from taskcell.policy.names import HostPattern, Target, normalise_host
from taskcell.policy.paths import PathPattern, Readings, normalise_path
from taskcell.policy.shell import simple_commands

PIECES = [
    "/",
    "/",
    "/",
    "v1",
    "admin",
    "ADMIN",
    "%61dmin",
    "x",
    ".",
    "..",
    "%2e",
    "%2F",
    "%5c",
    "\\",
    ";",
    "%25",
]
paths = st.lists(st.sampled_from(PIECES), max_size=9).map(lambda pieces: "/" + "".join(pieces))


@pytest.mark.parametrize(
    ("raw", "host"),
    [
        ("API.Example.COM.", "api.example.com"),
        ("Bücher.example", "xn--bcher-kva.example"),
        ("\uff45xample\u3002com\u3002", "example.com"),
        ("_srv.example", "_srv.example"),
        *((odd, "127.0.0.1") for odd in ("2130706433", "0x7F.1", "0177.0.0.01", "127.1.", "[::ffff:7f00:1]")),
        ("[2001:DB8:0::1]", "2001:db8::1"),
    ],
)
def test_a_host_has_one_spelling(raw, host):
    assert normalise_host(raw) == host


@pytest.mark.parametrize(
    "raw",
    [
        "",
        ".",
        "a..b",
        "a.b..",
        "a b",
        "a\0.b",
        "a.b\n",
        "a@b",
        "a%2eb",
        "1.2.3.256",
        "08.1",
        "a.1",
        "fe80::1%eth0",
    ],
)
def test_what_is_not_a_host_is_refused(raw):
    with pytest.raises(ValueError, match=r"write|leave out"):
        normalise_host(raw)


@given(st.text() | st.text("0179xaf.:[]ß\u3002"))
def test_any_host_is_refused_or_settles_as_ascii(raw):
    try:
        host = normalise_host(raw)
    except ValueError:
        return
    assert host.isascii()
    assert normalise_host(host) == host


@given(st.ip_addresses(v=4))
def test_every_spelling_of_an_address_is_that_address(address):
    octal = ".".join(f"0{byte:o}" for byte in address.packed)
    spellings = (str(int(address)), hex(int(address)), octal, f"::ffff:{address}")
    assert {normalise_host(each) for each in spellings} == {str(address)}


def test_a_wildcard_covers_whole_labels_below_its_name():
    hosts = ("a.example.org", "a.b.example.org", "example.org", "badexample.org", "a.example.org.test")
    pattern = HostPattern.parse("*.Example.org.")
    assert [host for host in hosts if pattern.opens(Target(host, 443))] == list(hosts[:2])


@given(st.text("ab*", max_size=8), st.text("ab", max_size=10))
def test_globs_agree_with_fnmatch(pattern, text):
    assert Glob.parse(pattern).matches(text) == fnmatch.fnmatchcase(text, pattern)


@given(
    st.lists(st.sampled_from(["a", "b", "*", "**"]), min_size=1, max_size=5),
    st.lists(st.sampled_from("ab"), min_size=1, max_size=6),
)
def test_path_patterns_agree_with_their_definition(pattern, segments):
    def fits(pattern, rest):
        if pattern[:1] == ["**"]:
            return any(fits(pattern[1:], rest[at:]) for at in range(len(rest) + 1))
        if not pattern or not rest:
            return pattern == rest
        return pattern[0] in ("*", rest[0]) and fits(pattern[1:], rest[1:])

    path = Readings.of("/" + "/".join(segments))
    assert PathPattern.parse("/" + "/".join(pattern)).opens(path) == fits(pattern, segments)


def test_patterns_that_would_hang_a_backtracking_matcher_are_answered():
    assert not Glob.parse("*a" * 400 + "*b*").matches("a" * 100_000)
    assert not PathPattern.parse("/**/a" * 50 + "/**/b/**").touches(Readings.of("/a" * 128))


@pytest.mark.parametrize(
    ("raw", "path"),
    [
        ("/a/./b/../%63?x=/..", "/a/c"),
        ("/%2e%2E/a/..", "/"),
        ("/@s%2fp//x", "/@s%2Fp//x"),
        ("/é%", "/%C3%A9%25"),
    ],
)
def test_the_normal_form_keeps_what_a_path_means(raw, path):
    assert normalise_path(raw) == path


@pytest.mark.parametrize(
    "raw", ["a", "/a b", "/a#b", "/a/..;/b", "/a/..%2fb", "/a\\..\\b", "/%252e%252e/b", "/a%00", "/a" * 200]
)
def test_a_path_with_no_safe_form_is_refused(raw):
    with pytest.raises(ValueError, match="the path"):
        normalise_path(raw)


@pytest.mark.parametrize(
    "raw",
    [
        *("/v1/admin", "/v1/admin/", "/V1/Admin", "/v1//admin", "//v1/admin", "/v1/%61dmin", "/v1/%2561dmin"),
        *("/v1%2fadmin", "/v1\\admin", "/v1;a/admin;b", "/v1/x/../admin", "/v1/admin%3Bx", "/v1%252Fadmin"),
    ],
)
def test_no_spelling_slips_past_a_restriction(raw):
    assert PathPattern.parse("/v1/admin").touches(Readings.of(raw))


def test_no_spelling_widens_a_permission():
    tried = ("/v1/a", "/v1/a%2Fb", "/v1/a\\b", "/V1/a", "/v1%2Fa", "/v1;x/a", "/v1/../a")
    assert [raw for raw in tried if PathPattern.parse("/v1/*").opens(Readings.of(raw))] == ["/v1/a"]


@given(paths | st.text().map("/".__add__))
def test_any_path_is_refused_or_settles(raw):
    try:
        path = normalise_path(raw)
    except ValueError:
        return
    assert normalise_path(path) == path
    assert not {".", ".."} & set(unquote(path).replace("\\", "/").split("/"))


@given(paths | st.text("/aZ0._~-é", max_size=12))
@example("/a" * 129)
@example("/" + "a" * 8192)
def test_the_shortcut_for_plain_paths_changes_nothing(raw):
    def outcome(read):
        try:
            return read(raw.partition("?")[0])
        except ValueError as error:
            return str(error)

    assert outcome(Readings.of) == outcome(Readings.of_any)


@given(paths)
def test_a_lenient_server_finds_nothing_that_a_restriction_missed(raw):
    try:
        path = Readings.of("/v1" + raw)
    except ValueError:
        return
    served = [part.partition(";")[0] for part in unquote(path.path).replace("\\", "/").lower().split("/")]
    if [part for part in served if part][:2] == ["v1", "admin"]:
        assert PathPattern.parse("/v1/admin/**").touches(path)


@given(st.text(" \n;&|()`$'\"\\<>#=ab") | st.text())
def test_any_shell_line_is_split_or_refused(line):
    with suppress(ValueError):
        assert all(len(command) <= len(line) for command in simple_commands(line))


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "172.31.0.1", "192.168.0.1", "169.254.169.254", "100.100.100.200"),
        *("168.63.129.16", "::1", "fe80::1", "fd00:ec2::254", "::10.0.0.1", "64:ff9b:1::1", "2001::1"),
    ],
)
def test_an_internal_address_must_be_named(address):
    assert address in address_allowed(address, named=False)
    assert address_allowed(address, named=True) is None


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "224.0.0.1", "ff02::1", "::ffff:0.0.0.0", "name"])
def test_what_is_no_server_is_refused_even_if_named(address):
    assert address_allowed(address, named=True)


@given(st.ip_addresses(v=4))
def test_an_embedded_address_is_judged_as_itself(address):
    six_to_four = ipaddress.IPv6Address(b"\x20\x02" + address.packed + bytes(10))
    forms = (address, f"::ffff:{address}", f"64:ff9b::{address}", six_to_four, f"2600::5efe:{address}")
    assert len({address_allowed(str(form), named=False) is None for form in forms}) == 1


def test_public_addresses_are_allowed():
    assert [address_allowed(each, named=False) for each in ("93.184.215.14", "2600::1")] == [None, None]


@pytest.mark.parametrize(
    ("index", "download", "vouched"),
    [
        (["10.0.0.1"], ["192.168.0.2", "fd00::2"], True),
        (["10.0.0.1"], ["10.0.0.2", "169.254.0.2"], False),
        (["10.0.0.1"], ["127.0.0.1"], False),
        (["10.0.0.1", "9.9.9.9"], ["10.0.0.2"], False),
        (["10.0.0.1"], [], False),
    ],
)
def test_only_an_internal_mirror_vouches_for_a_download_host_on_its_own_network(index, download, vouched):
    assert beside_a_mirror(index, download) is vouched
