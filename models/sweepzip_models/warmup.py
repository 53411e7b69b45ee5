"""Compiling and loading everything before the first real sweep."""

from dataclasses import replace

from sweepzip.options import CodecKeywords
from sweepzip_models import Decoder, Encoder
from sweepzip_models.simulator import Lidar, drive
from sweepzip_models.simulator.lidar import FIELD_TYPES

_SPINNING = Lidar(beams=8, firings=300, compensated=True)
_DUAL = Lidar(
    beams=8,
    firings=300,
    order="firing",
    dual_return=True,
    azimuth_jitter_deg=0.05,
    placeholder="nan",
    fields=tuple(FIELD_TYPES),
)
_UNEVEN = Lidar(beams=8, firings=300, azimuth_jitter_deg=0.2, dropout=0.2, decimals=3)
_MOUNTED = Lidar(beams=8, firings=300, order="firing", mount=(1, 0, 1.7, 0, 0, 0), decimals=3)
_ROSETTE = Lidar(beams=4, firings=1500, order="firing", rosette=True)
_PATHS: list[tuple[Lidar, CodecKeywords]] = [
    (_SPINNING, {}),
    (_UNEVEN, {}),
    (_SPINNING, {"depth": 12}),
    (_SPINNING, {"depth": 16}),
    (_DUAL, {"lossless": True}),
    (replace(_DUAL, compensated=True, dual_return=False), {"max_error": 0.001}),
    (_MOUNTED, {"layout": "chain", "lossless": True}),
    (_ROSETTE, {"layout": "chain"}),
]


def warm_up(model: str = "fast", device: str = "auto") -> None:
    """Run every layout and fidelity mode once, on small simulated sweeps."""
    for lidar, options in _PATHS:
        encoder = Encoder(device=device, **(options | CodecKeywords(model=model)))
        decoder = Decoder(models=[model], device=device)
        for sweep in drive(2, lidar=lidar):
            decoder.decode(encoder.encode(sweep))
