"""Frames name their weights by hash, so no retraining strands them."""

import shutil

import pytest

from fleet import sweeps
from recordings import run
from sweepzip import frame_info, write
from sweepzip.errors import ModelError
from sweepzip.verify import verify
from sweepzip_models import Decoder, Encoder, catalog
from weights import retrained


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of the shipped weights, which the catalogue takes for the real ones."""
    folder = shutil.copytree(catalog.model_path("fast").parent, tmp_path / "weights")
    monkeypatch.setattr(catalog, "_WEIGHTS", folder)
    catalog.shipped_by_hash.cache_clear()
    yield folder
    catalog.shipped_by_hash.cache_clear()


def test_retired_weights_decode_what_they_coded_and_code_nothing_new(package):
    (sweep,), fast = sweeps(1), package / "fast.safetensors"
    old = Encoder().encode(sweep)
    (package / "retired").mkdir(exist_ok=True)
    shutil.copy(fast, package / "retired" / "first.safetensors")
    retrained(fast)
    new = Encoder().encode(sweep)
    assert frame_info(new).model_hash != frame_info(old).model_hash
    for frame in (old, new):
        verify(sweep, Decoder().decode(frame), frame_info(frame).fidelity)
    with pytest.raises(ModelError, match="neither a weights file nor one of best, fast"):
        Encoder(model="first")


def test_a_frame_of_an_own_model_says_how_to_supply_it_in_python(tmp_path):
    (sweep,), own = sweeps(1), retrained(tmp_path / "fast.safetensors")
    frame = Encoder(model=own).encode(sweep)
    for read in (Decoder().decode, Decoder().preview):
        with pytest.raises(ModelError, match=rf"{catalog.model_hash(own)}.*Decoder\(models="):
            read(frame)
    renamed = own.rename(tmp_path / "any name")
    verify(sweep, Decoder(models=[renamed]).decode(frame), frame_info(frame).fidelity)


@pytest.mark.parametrize("name", ["decompress", "verify", "plot"])
def test_a_file_of_an_own_model_says_how_to_supply_it_to_each_command(name, tmp_path):
    own = retrained(tmp_path / "own.safetensors")
    drive, packed = tmp_path / "drive", tmp_path / "drive.mcap"
    write(drive, sweeps(1), "pcd")
    run("compress", drive, packed, "--model", own)
    arguments = {
        "decompress": (packed, tmp_path / "back"),
        "verify": (drive, packed),
        "plot": (packed, tmp_path / "sweep.png"),
    }[name]
    with pytest.raises(ModelError, match=f"{catalog.model_hash(own)}.*--model PATH to .*{name}"):
        run(name, *arguments)
    run(name, *arguments, "--model", own)
