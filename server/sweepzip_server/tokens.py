"""What a caller may do to which vehicles, by its token or else by its certificate.

Tokens are JWTs signed with Ed25519, so a server or gateway holds only a public key and cannot issue
one. `scope` lists actions, and `vehicles` lists ids or prefixes that end in "*".
"""

import math
import os
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from grpc import StatusCode

from sweepzip.errors import FileError, OptionError
from sweepzip.remote.endpoint import read_pem
from sweepzip.remote.errors import ServiceError
from sweepzip.remote.names import checked_name

ACTIONS = ("write", "read", "delete")
_AUDIENCE, _ALGORITHM = "sweepzip", "EdDSA"


@dataclass(frozen=True)
class Grant:
    actions: Collection[str] = ACTIONS
    vehicles: Collection[str] = ("*",)
    expires: float = math.inf
    """Seconds since the Unix epoch."""
    source: str = "the token"

    def covers(self, vehicle: str) -> bool:
        return any(
            vehicle.startswith(name[:-1]) if name.endswith("*") else vehicle == name
            for name in self.vehicles
        )

    def require(self, action: str, vehicle: str | None) -> None:
        if time.time() >= self.expires:
            raise ServiceError("the token has expired", StatusCode.UNAUTHENTICATED)
        if action not in self.actions or (vehicle and not self.covers(vehicle)):
            where = f" on {vehicle!r}" if vehicle else ""
            raise ServiceError(
                f"{self.source} does not grant {action}{where}", StatusCode.PERMISSION_DENIED
            )


class Verifier:
    """With keys, the token decides, and without them the certificate. With neither, all is open."""

    def __init__(self, public_keys: Iterable[Path]) -> None:
        self._keys = [_public_key(file) for file in public_keys]

    def grant(self, authorization: str, certificate: bytes | None = None) -> Grant:
        """TLS has checked `certificate`, which is PEM. No error repeats any part of the token."""
        if not self._keys:
            return _certified(certificate) if certificate else Grant()
        scheme, _, token = authorization.partition(" ")
        problem = "is not signed by a key that this server trusts"
        if scheme.lower() != "bearer":
            raise ServiceError("this server needs a token", StatusCode.UNAUTHENTICATED)
        for key in self._keys:
            try:
                options = jwt.types.Options(require=["exp", "scope", "vehicles"], verify_iat=False)
                claims = jwt.decode(token, key, [_ALGORITHM], options, audience=_AUDIENCE)
            except jwt.InvalidSignatureError:
                continue
            except jwt.ExpiredSignatureError:
                problem = "has expired"
            except jwt.InvalidTokenError:
                problem = "is not a valid sweepzip token"
            else:
                scope, vehicles = claims["scope"], claims["vehicles"]
                if isinstance(scope, str) and isinstance(vehicles, list):
                    return Grant(scope.split(), list(map(str, vehicles)), float(claims["exp"]))
                problem = "has a malformed scope or list of vehicles"
        raise ServiceError(f"the token {problem}", StatusCode.UNAUTHENTICATED)


def issue(signing_key: Path, actions: list[str], vehicles: list[str], lifetime_s: float) -> str:
    if unknown := [action for action in actions if action not in ACTIONS]:
        raise OptionError(f"the action is {unknown[0]!r}; use {', '.join(ACTIONS)}")
    for vehicle in vehicles:
        if vehicle != "*":
            checked_name("the vehicle id", vehicle.removesuffix("*"))
    try:
        key = serialization.load_pem_private_key(read_pem(signing_key), None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise OptionError(f"{signing_key} is not an Ed25519 private key; see `sweepzip keygen`")
    expires = math.ceil(time.time() + lifetime_s)
    claims = {"aud": _AUDIENCE, "exp": expires, "scope": " ".join(actions), "vehicles": vehicles}
    return jwt.encode(claims, key, _ALGORITHM)


def generate_keys(signing_key: Path) -> Path:
    """Write a private key that only its owner can read. Returns the path of its public key."""
    public_key = signing_key.with_name(signing_key.name + ".pub")
    if taken := [file for file in (signing_key, public_key) if file.exists()]:
        raise FileError(f"{taken[0]} exists, and a key is never overwritten")
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    with open(signing_key, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        plain = serialization.NoEncryption()
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    info = serialization.PublicFormat.SubjectPublicKeyInfo
    public_key.write_bytes(key.public_key().public_bytes(pem, info))
    return public_key


def _certified(pem: bytes) -> Grant:
    """Common names are vehicles, as in a token. Units may name actions; the default is to write."""
    subject = x509.load_pem_x509_certificate(pem).subject
    vehicles, units = (
        [str(attribute.value) for attribute in subject.get_attributes_for_oid(oid)]
        for oid in (x509.NameOID.COMMON_NAME, x509.NameOID.ORGANIZATIONAL_UNIT_NAME)
    )
    actions = [action for action in ACTIONS if action in units] or ["write"]
    return Grant(actions, vehicles, source=f"the certificate {subject.rfc4514_string()!r}")


def _public_key(file: Path) -> Ed25519PublicKey:
    try:
        key = serialization.load_pem_public_key(read_pem(file))
    except ValueError:
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise OptionError(f"{file} is not an Ed25519 public key, as `sweepzip keygen` writes")
    return key
