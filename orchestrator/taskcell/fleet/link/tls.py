"""Mutual TLS under a CA that every node derives from the fleet's key, so there is no certificate to renew."""

import os
import ssl
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from taskcell.fleet.nodes.settings import FleetKey

_AUTHORITY = x509.Name.from_rfc4514_string("CN=taskcell fleet")
_FROM, _UNTIL = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)


def name_of(host: str) -> str:
    return f"{host}.taskcell"


def listening_context(key: FleetKey, host: str) -> ssl.SSLContext:
    return _context(ssl.PROTOCOL_TLS_SERVER, key, name_of(host))


def dialling_context(key: FleetKey) -> ssl.SSLContext:
    return _context(ssl.PROTOCOL_TLS_CLIENT, key, "api.invalid")


def _context(protocol: "ssl._SSLMethod", key: FleetKey, name: str) -> ssl.SSLContext:
    authority = Ed25519PrivateKey.from_private_bytes(key.derive("link authority"))
    own = Ed25519PrivateKey.generate()
    root = _draft(_AUTHORITY, authority).add_extension(x509.BasicConstraints(True, 0), critical=True)
    leaf = _draft(x509.Name.from_rfc4514_string("CN=taskcell node"), own).add_extension(
        x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False
    )
    context = ssl.SSLContext(protocol)
    context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=root.sign(authority, None).public_bytes(Encoding.DER))
    with open(os.memfd_create("link"), "wb", buffering=0) as file:  # ssl reads a key only from a path
        file.write(own.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        file.write(leaf.sign(authority, None).public_bytes(Encoding.PEM))
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


def _draft(subject: x509.Name, key: Ed25519PrivateKey) -> x509.CertificateBuilder:
    serial = x509.random_serial_number()
    return x509.CertificateBuilder(_AUTHORITY, subject, key.public_key(), serial, _FROM, _UNTIL)
