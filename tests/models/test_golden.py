"""Stored data decodes to the bits that were recorded when it was written."""

import functools
import itertools

import pytest

from golden import own_models, recorded
from golden.recorded import describe
from golden.restored import restored_drive, restored_log
from recordings import run
from sweepzip import frame_info, read
from sweepzip.errors import ModelError
from sweepzip.verify import verify
from sweepzip_models import Decoder
from sweepzip_models.catalog import model_hash, shipped_by_hash, shipped_models

CASES = recorded.cases()
LOSSY = [case for case in CASES if "-lossless" not in str(case) and "/large-" not in str(case)]


@functools.cache
def decoded(case):
    return list(map(Decoder().decode, case.frames))


@functools.cache
def originals():
    """Sweeps by the hash of their records. A hash taken before encoding finds only the original."""
    lossless = (case for case in CASES if "-lossless" in str(case))
    return {describe(sweep)["sha256"]: sweep for case in lossless for sweep in decoded(case)}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_frames_decode_to_the_recorded_bits(case):
    assert list(map(describe, decoded(case))) == [entry["decoded"] for entry in case.expected]
    for frame, entry in zip(case.frames, case.expected, strict=True):
        info = frame_info(frame)
        assert info.model_hash == case.model_hash
        if info.fidelity.lossless:
            assert entry["decoded"]["sha256"] == entry["original"]
        if info.keyframe:
            assert describe(Decoder().preview(frame))["sha256"] == entry["preview"]


@pytest.mark.parametrize("name", own_models.PAPERS)
def test_frames_of_a_users_model_decode_once_its_file_is_supplied(name):
    (case,) = (each for each in recorded.cases(recorded.OWN) if each.folder.parent.name == name)
    with pytest.raises(ModelError, match=r"Decoder\(models=\[PATH\]\)"):
        Decoder().decode(case.frames[0])
    sweeps = map(Decoder(models=[recorded.OWN / name / recorded.WEIGHTS]).decode, case.frames)
    assert list(map(describe, sweeps)) == [entry["decoded"] for entry in case.expected]


@pytest.mark.parametrize("case", LOSSY, ids=str)
def test_lossy_frames_keep_their_promise(case):
    for frame, sweep, entry in zip(case.frames, decoded(case), case.expected, strict=True):
        verify(originals()[entry["original"]], sweep, frame_info(frame).fidelity)


@pytest.mark.parametrize("model", shipped_models())
def test_a_shipped_model_has_frames_of_every_mode_and_layout(model):
    frames = (f for case in CASES if case.model_hash == model_hash(model) for f in case.frames)
    found = {
        (info.message.fidelity.WhichOneof("mode"), info.layout, info.keyframe)
        for info in map(frame_info, frames)
    }
    modes, layouts = ("max_error_m", "lossless", "depth"), ("scan", "octree", "chain")
    assert found == set(itertools.product(modes, layouts, (True, False))), "run golden.generate"


def test_every_model_that_was_ever_released_is_still_shipped():
    released = {case.model_hash for case in CASES}
    assert released and released <= set(shipped_by_hash()), "put old weights in weights/retired/"


def test_compressed_files_are_restored_to_the_recorded_bits(tmp_path):
    expected = recorded.expected(recorded.FILES)
    assert restored_drive(recorded.FILES / "drive.mcap", tmp_path / "a") == expected["drive.mcap"]
    assert restored_log(recorded.FILES / "log.mcap", tmp_path / "b") == expected["log.mcap"]


def test_an_archives_folder_decompresses_to_the_recorded_bits(tmp_path):
    run("decompress", recorded.ARCHIVE / "objects", tmp_path / "back.mcap")
    assert list(map(describe, read(tmp_path / "back.mcap"))) == recorded.expected(recorded.ARCHIVE)
