"""What an evaluation found. The names of these fields are the keys of its JSON."""

import json
import math
from dataclasses import asdict, dataclass
from typing import Any

from sweepzip.options import Fidelity
from sweepzip.text import printable
from sweepzip_models.evaluation.downstream import Effect


@dataclass(frozen=True)
class Row:
    """One codec at one fidelity. Rates are in bits for each input point."""

    codec: str
    model: str | None
    model_hash: str | None
    fidelity: Fidelity
    size_bytes: int
    bpp: float
    geometry_bpp: float
    """Positions and headers."""
    field_bpp: dict[str, float]
    d1_psnr_db: float
    d2_psnr_db: float
    chamfer_m2: float
    chamfer_m: float
    f1: float
    worst_error_m: float
    encode_s: float
    """The median over the sweeps, as is `decode_s`."""
    decode_s: float
    not_kept: list[str]
    downstream: Effect | None

    @property
    def label(self) -> str:
        return printable(f"{self.codec} {self.model}" if self.model else self.codec)


@dataclass(frozen=True)
class Skipped:
    codec: str
    fidelity: Fidelity | None
    """None for all of them."""
    reason: str


@dataclass(frozen=True)
class Report:
    sweeps: int
    points: int
    peak_m: float
    rows: list[Row]
    skipped: list[Skipped]
    downstream_original: Effect | None = None
    downstream_shuffled: Effect | None = None

    def to_json(self) -> str:
        """JSON has no infinity, so the PSNR of an exact copy is null."""

        def finite(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {key: None if value == math.inf else value for key, value in pairs}

        return json.dumps(asdict(self, dict_factory=finite), allow_nan=False)
