"""Makes a guest's unconfigured clients work with the gateway: whom they trust, and how git reaches a host."""

import re
from collections.abc import Iterable, Mapping
from types import MappingProxyType

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from taskcell.run.guests.authorities import host_extra_cas, subject_hash
from taskcell.vm.guest import Guest
from taskcell_guest.trust.openssl import ADDED, BUNDLE, FOLDER
from taskcell_guest.wire.messages import Equipment

__all__ = ["equip", "host_extra_cas"]

# Each of these replaces its client's own list, so it names the whole bundle.
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",  # OpenSSL, Python, httpx, Go, Ruby, rustls, uv
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CONDA_SSL_VERIFY",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HEX_CACERTS_PATH",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
)
_ENVIRONMENT = MappingProxyType(
    {
        **dict.fromkeys(_BUNDLE_VARIABLES, BUNDLE),
        **dict.fromkeys(("NODE_EXTRA_CA_CERTS", "DENO_CERT"), ADDED),
        "SSL_CERT_DIR": FOLDER,
    }
)
_FORGES = ("bitbucket.org", "codeberg.org", "github.com", "gitlab.com")
_HOST_NAME = re.compile(r"[a-z0-9_.-]+")
_REWRITES = "/etc/gitconfig.taskcell"
# Slim images have no manuals, and Debian's JDK packages fail to install without this folder.
_MANUALS = "/usr/share/man/man1/.keep"


async def equip(
    guest: Guest, *, ca_pem: bytes, files: Mapping[str, bytes], git_hosts: Iterable[str] = ()
) -> Mapping[str, str]:
    """Call it after `activate`. Returns the variables that the guest's commands need.

    `ca_pem` may hold several certificates, and they replace those of any earlier call on the same disk.
    `git@host:path` becomes HTTPS for the well-known forges and for each exact name in `git_hosts`.
    """
    certificates = dict.fromkeys(x509.load_pem_x509_certificates(ca_pem))
    everything = {_REWRITES: _git_rewrites(git_hosts), _MANUALS: b"", **files}
    await guest.equip(
        Equipment(
            authorities=[(subject_hash(ca), ca.public_bytes(Encoding.PEM).decode()) for ca in certificates],
            files={path: content.hex() for path, content in everything.items()},
            lines={"/etc/gitconfig": f"[include] path = {_REWRITES}"},
        )
    )
    return _ENVIRONMENT


def _git_rewrites(hosts: Iterable[str]) -> bytes:
    """git replaces only a prefix, so the colon of `git@host:path` takes a rule for each host."""
    rules = {"https://": ["ssh://git@", "git+ssh://git@"]}
    for host in sorted(filter(_HOST_NAME.fullmatch, {*_FORGES, *hosts})):
        rules[f"https://{host}/"] = [f"git@{host}:", f"ssh://git@{host}:22/", f"git://{host}/"]
    return "".join(
        f'[url "{base}"]\n\tinsteadOf = {prefix}\n' for base, prefixes in rules.items() for prefix in prefixes
    ).encode()
