"""Addresses and credentials, checked before gRPC sees them."""

import ipaddress
import os
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from sweepzip.errors import OptionError

File = str | os.PathLike[str]


@dataclass(frozen=True)
class Tls:
    """PEM files. `ca` replaces the public authorities; `cert` and `key` are for mutual TLS."""

    ca: File | None = None
    cert: File | None = None
    key: File | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if (self.cert is None) != (self.key is None):
            raise OptionError("mutual TLS needs both a certificate and its key")
        pair = read_key_pair(self.key, self.cert) if self.key and self.cert else ()
        return grpc.ssl_channel_credentials(read_pem(self.ca) if self.ca else None, *pair)


@dataclass(frozen=True)
class Endpoint:
    """A server, and how to reach it.

    `address` is HOST:PORT. `tls` is on by default except to loopback; False turns it off. `token`
    is text, or a function that gives the current one. A call that has failed for `retry_s` seconds
    without progress gives up; a server that never answered is given 3 seconds.
    """

    address: str = "localhost:50051"
    token: str | Callable[[], str] | None = field(default=None, repr=False)
    tls: Tls | bool | None = None
    retry_s: float = 120.0

    def __post_init__(self) -> None:
        host, _ = split_address(self.address)
        if self.tls is None:
            object.__setattr__(self, "tls", not is_loopback(host))


def read_text(file: File) -> str:
    return Path(file).read_text("utf-8-sig", "replace")


def read_pem(file: File) -> bytes:
    if "-----BEGIN " not in (pem := read_text(file)):
        raise OptionError(f"{file} is not a PEM file in ASCII or UTF-8")
    return pem.encode()


def read_key_pair(key: File, cert: File) -> tuple[bytes, bytes]:
    """Checked here, since gRPC would only report a connection that fails."""
    pair = read_pem(key), read_pem(cert)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except ssl.SSLError as error:
        why = error.reason or "one of them is damaged, or the key is encrypted"
        raise OptionError(f"{key} is not the plain key of {cert}: {why}") from None
    return pair


def split_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+):(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise OptionError(f"the address is {address!r}; use HOST:PORT, as in localhost:50051")
    return match[1].strip("[]"), int(match[2])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
