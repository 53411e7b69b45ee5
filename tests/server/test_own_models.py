"""A server that lacks a frame's model says how to supply it, and loses nothing meanwhile."""

import pytest

from fleet import assert_same, command, encode, sweeps
from sweepzip import SweepzipError, read
from sweepzip_models.catalog import model_hash
from weights import retrained


def test_an_own_model_can_be_supplied_late(server, client, launch, vehicle, tmp_path):
    own = retrained(tmp_path / "depot.safetensors")
    frames, advice = encode(sweeps(2), model=own), f"{model_hash(own)}.*--offer-model PATH"
    with pytest.raises(SweepzipError, match=advice):
        client.upload(frames, vehicle)
    with pytest.raises(SweepzipError, match=advice):
        list(client.decompress(frames))

    with launch(offer_model=own, archive=server.home / "sweepzip-archive").client() as offering:
        assert offering.upload(frames, vehicle) == 2
        assert_same(sweeps(2), offering.retrieve(vehicle))

    source = "--server", server.address, "--vehicle", vehicle
    refusal = command("fetch", tmp_path / "lost", "--format=pcd", *source, code=1).stderr
    assert model_hash(own) in refusal and "--offer-model" in refusal
    command("fetch", tmp_path / "frames.mcap", "--frames", *source)
    command("decompress", tmp_path / "frames.mcap", tmp_path / "back.mcap", "--model", own)
    assert_same(sweeps(2), read(tmp_path / "back.mcap"))
