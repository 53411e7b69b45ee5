"""TLS, mutual TLS and tokens."""

import asyncio
import json
import time
from unittest.mock import AsyncMock, Mock

import grpc
import pytest

from certificates import certify
from fleet import WAIT_S, Process, assert_same, command, encode, eventually, paused, sweeps
from sweepzip import ServiceError, SweepzipError, Tls
from sweepzip.remote.endpoint import Endpoint
from sweepzip_server import tokens
from sweepzip_server.host import credentials
from sweepzip_server.servicer import Servicer
from sweepzip_server.settings import Network


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    authority = certify(folder, "ca")
    certify(folder, "server", authority)
    certify(folder, "car", authority)
    certify(folder, "analyst", authority, "CN=ca*,OU=read,OU=Mapping")
    certify(folder, "other")
    command("keygen", folder / "signing")
    tokens.generate_keys(folder / "unknown")
    return folder


@pytest.fixture(scope="module")
def guarded(keys):
    flags = {"tls_cert": "server.crt", "tls_key": "server.key", "client_ca": "ca.crt"}
    process = Process("serve", keys, **flags, token_key="signing.pub", log_level="debug").start()
    yield process
    process.stop()
    assert "eyJ" not in "".join(process.log)  # How every token begins.


@pytest.fixture
def connect(guarded, keys):
    def connect(actions="", *vehicles, key="signing", lifetime_s=3600, **options):
        token = tokens.issue(keys / key, actions.split(), list(vehicles), lifetime_s)
        tls = Tls(keys / "ca.crt", keys / "car.crt", keys / "car.key")
        return guarded.client(**{"token": token, "tls": tls} | options)

    return connect


def refusal(action):
    with pytest.raises(ServiceError) as caught:
        action()
    assert "eyJ" not in str(caught.value)
    return caught.value.code


def test_a_token_grants_only_its_actions_on_its_vehicles(connect):
    drive, denied = sweeps(1), grpc.StatusCode.PERMISSION_DENIED
    with (
        connect("write", "van-1", "bus-*") as writer,
        connect("read", "van-1") as reader,
        connect("delete", "*") as remover,
    ):
        list(writer.compress(drive, "van-1")), writer.upload(encode(drive), "bus-7")
        assert refusal(lambda: list(writer.compress(drive, "van-10"))) == denied
        assert refusal(lambda: writer.upload(encode(drive), "van-10")) == denied
        assert refusal(lambda: list(writer.retrieve("van-1"))) == denied
        assert refusal(writer.streams) == refusal(lambda: writer.delete("van-1")) == denied
        assert_same(drive, reader.retrieve("van-1"))
        assert [stream.vehicle for stream in reader.streams()] == ["van-1"]
        assert refusal(lambda: reader.streams("bus-7")) == denied
        assert refusal(lambda: list(reader.retrieve_frames("bus-7"))) == denied
        assert refusal(lambda: list(reader.compress(drive, "van-1"))) == denied
        assert remover.delete("van-1").removed[0].sweeps == 1


@pytest.mark.parametrize(
    "options", [{"token": None}, {"token": "eyJ.mistyped"}, {"key": "unknown"}, {"lifetime_s": -5}]
)
def test_a_missing_mistyped_foreign_or_expired_token_is_refused(connect, options):
    with connect("write read", "*", **options) as client:
        for action in (client.info, lambda: list(client.decompress(encode(sweeps(1))))):
            assert refusal(action) == grpc.StatusCode.UNAUTHENTICATED


def test_a_refused_caller_that_has_already_left_is_no_internal_error(keys):
    """A real caller wins this race only now and then."""
    gone = AsyncMock(side_effect=grpc.aio.InternalError)
    context = Mock(invocation_metadata=tuple, auth_context=dict, write=gone, abort=gone)
    servicer = Servicer(None, tokens.Verifier([keys / "signing.pub"]), None)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(servicer.Compress(None, context))


def test_a_call_ends_with_its_token_and_goes_on_with_a_newer_one(guarded, connect, keys, vehicle):
    lifetimes = [2]

    def token():
        return tokens.issue(
            keys / "signing", ["write", "read"], [vehicle], (lifetimes or [600]).pop()
        )

    def outlive_the_token():
        eventually(
            lambda: any("expired during" in e["error"] for e in guarded.events("call failed"))
        )

    with connect(token=token) as client:
        list(client.compress(paused(sweeps(4), 2, outlive_the_token), vehicle))
        assert_same(sweeps(4), client.retrieve(vehicle))


def test_both_ends_must_show_a_trusted_certificate(connect, keys):
    stranger = Tls(keys / "ca.crt", keys / "other.crt", keys / "other.key")
    wary = Tls(keys / "other.crt", keys / "car.crt", keys / "car.key")
    for tls in (False, Tls(keys / "ca.crt"), stranger, wary):
        with connect("read", "*", tls=tls, retry_s=0) as client:
            assert refusal(client.info) == grpc.StatusCode.UNAVAILABLE


def test_a_failed_handshake_gives_one_error_line_and_keeps_the_log_json(guarded, keys):
    before = len(guarded.events("call failed"))
    where = ("streams", "--server", guarded.address, "--retry-s", 0)
    for tls in ((), ("--ca", keys / "other.crt")):
        [line] = command(*where, *tls, code=1).stderr.splitlines()
        assert "agree on TLS" in line
    command(*where, "--ca=ca.crt", "--cert=car.crt", "--key=car.key", code=1, cwd=keys)
    eventually(lambda: len(guarded.events("call failed")) > before)
    assert all(json.loads(line)["event"] for line in guarded.log)


def test_a_gateway_does_not_start_without_its_token_file(tmp_path):
    flags = ("--listen=127.0.0.1:0", "--upstream=127.0.0.1:0", "--upstream-token-file=absent")
    assert "'absent'" in command("gateway", *flags, code=1, cwd=tmp_path).stderr


def test_without_tokens_a_certificate_grants_only_what_its_subject_names(launch, keys):
    tls = {"tls_cert": keys / "server.crt", "tls_key": keys / "server.key"}
    server, drive = launch(**tls, client_ca=keys / "ca.crt"), sweeps(1)
    car, analyst = (
        server.client(tls=Tls(keys / "ca.crt", keys / f"{name}.crt", keys / f"{name}.key"))
        for name in ("car", "analyst")
    )
    with car, analyst:
        list(car.compress(drive, "car"))
        assert_same(drive, analyst.retrieve("car"))
        with pytest.raises(ServiceError, match="'CN=car' does not grant write on 'car-2'"):
            list(car.compress(drive, "car-2"))
        for action in (
            car.streams,
            lambda: list(car.retrieve("car")),
            lambda: car.delete("car"),
            lambda: list(analyst.retrieve("van")),
            lambda: list(analyst.compress(drive, "car")),
            lambda: analyst.delete("car"),
        ):
            assert refusal(action) == grpc.StatusCode.PERMISSION_DENIED


def test_commands_and_a_gateway_carry_credentials(guarded, launch, connect, keys, vehicle):
    issue = ("token", "--signing-key", keys / "signing", "--vehicle", vehicle, "--allow")
    (keys / "gateway.token").write_text(command(*issue, "write").stdout)
    files = {"ca": keys / "ca.crt", "cert": keys / "car.crt", "key": keys / "car.key"}
    upstream = {f"upstream_{name}": file for name, file in files.items()}
    upstream["upstream_token_file"] = keys / "gateway.token"
    gateway = launch(
        "gateway", upstream=guarded.address, token_key=keys / "signing.pub", **upstream
    )
    with gateway.client(token=tokens.issue(keys / "signing", ["write"], ["*"], WAIT_S)) as client:
        list(client.compress(sweeps(2), vehicle))
        denied = refusal(lambda: list(client.compress(sweeps(1), "elsewhere")))
    assert denied == grpc.StatusCode.PERMISSION_DENIED
    with gateway.client() as client:
        assert refusal(lambda: list(client.compress(sweeps(1), vehicle))).name == "UNAUTHENTICATED"
    variables = {f"SWEEPZIP_{name.upper()}": str(file) for name, file in files.items()}
    token = command(*issue, "read,delete").stdout.strip()
    listing = command("streams", "--server", guarded.address, SWEEPZIP_TOKEN=token, **variables)
    assert f"{vehicle}/lidar: 2 sweeps" in listing.stdout
    assert "eyJ" not in "".join(gateway.log)


def test_credentials_saved_on_windows_work_or_are_refused_by_name(guarded, keys, tmp_path):
    (keys / "token").write_text(tokens.issue(keys / "signing", ["read"], ["none"], 600) + "\n")
    arguments = ["streams", "--server", guarded.address]
    files = {"ca": "ca.crt", "cert": "car.crt", "key": "car.key", "token-file": "token"}
    for flag, name in files.items():
        (tmp_path / name).write_text((keys / name).read_text(), "utf-8-sig", newline="\r\n")
        arguments += [f"--{flag}", tmp_path / name]
    assert "nothing is stored" in command(*arguments).stdout
    (tmp_path / "token").write_text((keys / "token").read_text(), "utf-16")
    assert "must be ASCII or UTF-8" in command(*arguments, code=1).stderr
    mixed = command(*arguments, "--key", keys / "other.key", code=1)
    assert "is not the plain key of" in mixed.stderr


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "depot.example"])
def test_listening_beyond_loopback_needs_tls_and_credentials_or_a_named_exception(keys, host):
    tls = {"tls_cert": keys / "server.crt", "tls_key": keys / "server.key"}
    token = {"token_key": [keys / "signing.pub"]}
    for partial in ({}, tls, token):
        with pytest.raises(SweepzipError, match="--allow-insecure"):
            credentials(Network(f"{host}:50051", **partial))
    assert credentials(Network(f"{host}:50051", **tls, **token))
    assert credentials(Network(f"{host}:50051", **tls, client_ca=keys / "ca.crt"))
    assert credentials(Network(f"{host}:50051", allow_insecure=True)) is None
    assert Endpoint(f"{host}:50051").tls and not Endpoint("localhost:50051").tls


def test_keys_are_private_checked_and_never_overwritten(keys):
    assert (keys / "signing").stat().st_mode & 0o077 == 0
    with pytest.raises(SweepzipError, match="never overwritten"):
        tokens.generate_keys(keys / "signing")
    with pytest.raises(SweepzipError, match="not an Ed25519 public key"):
        tokens.Verifier([keys / "signing"])
    with pytest.raises(SweepzipError, match="is not the plain key of"):
        credentials(Network(tls_cert=keys / "server.crt", tls_key=keys / "car.key"))
    assert "secret" not in repr(Endpoint(token="secret"))
    grant = tokens.Verifier([keys / "unknown.pub", keys / "signing.pub"]).grant(
        "Bearer " + tokens.issue(keys / "signing", ["read"], ["a"], 600)
    )
    assert grant.covers("a") and time.time() < grant.expires
