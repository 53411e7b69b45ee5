"""The golden data as it lies on disk. README.md describes the layout."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from sweepzip.wire import record_bytes

ROOT = Path(__file__).parent
FRAMES, OWN, ARCHIVE, FILES = (ROOT / name for name in ("frames", "own", "archive", "files"))
EXPECTED, WEIGHTS = "expected.json", "model.safetensors"


@dataclass(frozen=True)
class Case:
    """The frames of one stream, and what each decodes to."""

    folder: Path

    def __str__(self):
        return f"{self.model_hash}/{self.folder.name}"

    @property
    def model_hash(self):
        return self.folder.parent.name

    @property
    def expected(self):
        return expected(self.folder)

    @property
    def frames(self):
        return [(self.folder / entry["file"]).read_bytes() for entry in self.expected]


def cases(root=FRAMES):
    return [Case(path.parent) for path in sorted(root.glob(f"*/*/{EXPECTED}"))]


def expected(folder):
    return json.loads((folder / EXPECTED).read_text())


def digest(data):
    return hashlib.sha256(data).hexdigest()


def describe(sweep):
    """All of a sweep, in the terms of JSON."""
    dtype = sweep.points.dtype
    fields = [
        f"{name} {dtype[name].base.str}{list(dtype[name].shape) or ''} at {dtype.fields[name][1]}"
        for name in dtype.names
    ]
    return {
        "sha256": digest(record_bytes(sweep.points)),
        "shape": list(sweep.points.shape),
        "fields": ", ".join(fields),
        "time_ns": sweep.time_ns,
        "pose": None if sweep.pose is None else digest(sweep.pose.astype("<f8").tobytes()),
        "frame_id": sweep.frame_id,
    }
