"""Add the golden data that is missing. From tests/: python -m golden.generate"""

import argparse
import json
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fleet import PERIOD, T0, Process
from golden import inputs, own_models
from golden.recorded import ARCHIVE, EXPECTED, FILES, FRAMES, OWN, WEIGHTS, describe, digest
from golden.restored import restored_drive, restored_log
from recordings import record, run
from sweepzip import frame_info, write
from sweepzip.options import LAYOUTS
from sweepzip.verify import verify
from sweepzip_models import Decoder, Encoder
from sweepzip_models.catalog import DEFAULT_MODEL, model_hash, shipped_models

MODES = {"bounded": {}, "lossless": {"lossless": True}, "depth": {"depth": 14}}
EVERY_MODEL = {
    **{
        f"street-{mode}-{layout}": options | {"layout": layout}
        for mode, options in MODES.items()
        for layout in LAYOUTS
        if layout != "auto"
    },
    "gaps-lossless-octree": {"lossless": True, "layout": "octree"},
    "gaps-bounded-scan": {"layout": "scan"},
    "large-depth-octree": {"depth": 10, "layout": "octree"},
    "mounted-bounded-octree": {"max_error": 0.05, "layout": "octree"},
}
"""A case's name starts with that of its input. A lossless case keeps the input for the others."""
DEFAULT_MODEL_ONLY = {
    "bearings-lossless": {"lossless": True},
    "blind-lossless": {"lossless": True},
    "dual-lossless": {"lossless": True},
    "dual-bounded": {},
    "dual-bounded-octree": {"max_error": 0.05, "layout": "octree"},
    "fields-lossless": {"lossless": True},
    "fields-bounded-chain": {"layout": "chain"},
    "grid-lossless": {"lossless": True},
    "grid-bounded": {},
    "grid-depth": {"depth": 14},
    "large-bounded": {"max_error": 1.0, "layout": "scan"},
    "mounted-lossless": {"lossless": True},
    "mounted-bounded": {"layout": "chain"},
    "noise-lossless": {"lossless": True},
    "noise-depth": {"depth": 20},
    "organised-lossless": {"lossless": True},
    "organised-bounded": {"max_error": 0.02},
    "remote-lossless": {"lossless": True},
    "remote-depth": {"depth": 12},
    "repeats-lossless": {"lossless": True, "layout": "chain"},
    "repeats-bounded": {"layout": "chain"},
    "rosette-lossless": {"lossless": True},
    "rosette-bounded": {},
    "shrub-lossless": {"lossless": True, "layout": "scan"},
    "strays-lossless": {"lossless": True},
    "strays-bounded": {},
    "strays-bounded-octree": {"layout": "octree"},
    "strays-depth": {"depth": 10},
    "survey-lossless": {"lossless": True},
    "survey-bounded": {"max_error": 3.0},
    "swirl-lossless": {"lossless": True, "layout": "chain"},
    "timed-lossless": {"lossless": True},
    "twisted-lossless": {"lossless": True},
    "twisted-bounded": {"max_error": 0.001},
    "uneven-lossless": {"lossless": True},
    "uneven-bounded": {"max_error": 0.0005},
}


@contextmanager
def draft_of(folder):
    """A folder that takes its place only once it is whole."""
    with tempfile.TemporaryDirectory() as scratch:
        (draft := Path(scratch) / "draft").mkdir()
        yield draft
        shutil.copytree(draft, folder)
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    print(f"added {folder.parent.name}/{folder.name}: {size:,} bytes")


def note(folder, expected):
    (folder / EXPECTED).write_text(json.dumps(expected, indent=1) + "\n")


def add_case(folder, model, options):
    encoder, decoder = Encoder(model=model, device="cpu", **options), Decoder(models=[model])
    expected = []
    with draft_of(folder) as draft:
        for number, sweep in enumerate(getattr(inputs, folder.name.partition("-")[0])()):
            frame = encoder.encode(sweep)
            verify(sweep, decoded := decoder.decode(frame), encoder.options.fidelity)
            (draft / f"{number}.frame").write_bytes(frame)
            entry = {"file": f"{number}.frame", "original": describe(sweep)["sha256"]}
            if frame_info(frame).keyframe:
                entry["preview"] = describe(decoder.preview(frame))["sha256"]
            expected.append(entry | {"decoded": describe(decoded)})
        note(draft, expected)


def add_own_model(name):
    if not (weights := OWN / name / WEIGHTS).exists():
        weights.parent.mkdir(parents=True)
        weights.write_bytes(own_models.weights(name))
    if not (folder := weights.with_name("street-depth-octree")).exists():
        add_case(folder, str(weights), {"depth": 10, "layout": "octree"})


def add_archive():
    """A minute ends between keyframes, so one segment has a lead-in. Then the clock jumps."""
    times = [T0 - 2 * PERIOD, T0 - PERIOD, T0, T0 + 10**17]
    simulated = inputs.simulated(len(times), firings=80)
    sweeps = [replace(sweep, time_ns=time) for sweep, time in zip(simulated, times, strict=True)]
    frames = list(map(Encoder(keyframe_interval=3).encode, sweeps))
    with draft_of(ARCHIVE) as draft:
        server = Process("serve", draft.parent, archive=draft / "objects").start()
        try:
            with server.client() as client:
                client.upload(frames, "golden-car", "top", recording="golden")
        finally:
            server.stop()
        note(draft, list(map(describe, map(Decoder().decode, frames))))


def add_files():
    with draft_of(FILES) as draft:
        drive, log = draft.parent / "drive", record(draft.parent / "log", "mcap", rounds=1)
        write(drive, inputs.street()[:2], "bin")
        (drive / "calib.txt").write_text("Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n")
        run("compress", drive, draft / "drive.mcap")
        run("compress", log, draft / "log.mcap")
        expected = {
            "drive.mcap": restored_drive(draft / "drive.mcap", draft.parent / "drive-back"),
            "log.mcap": restored_log(draft / "log.mcap", draft.parent / "log-back"),
        }
        assert expected["drive.mcap"]["calib.txt"] == digest((drive / "calib.txt").read_bytes())
        note(draft, expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames-only", action="store_true", help="no archive and no files")
    frames_only = parser.parse_args().frames_only
    for model in shipped_models():
        wanted = EVERY_MODEL | (DEFAULT_MODEL_ONLY if model == DEFAULT_MODEL else {})
        for name, options in wanted.items():
            if not (folder := FRAMES / model_hash(model) / name).exists():
                add_case(folder, model, options)
    for name in own_models.PAPERS:
        add_own_model(name)
    for folder, add in {} if frames_only else {ARCHIVE: add_archive, FILES: add_files}.items():
        if not folder.exists():
            add()


if __name__ == "__main__":
    main()
