"""The rate-distortion plot."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import cast

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from sweepzip.text import printable
from sweepzip_models.evaluation.results import Report, Row

_INK, _FAINT, _RULE = "#1f2933", "#66727f", "#e4e8ec"
_MODEL_COLOURS = ("#1467d2", "#e0481f", "#0f9670", "#9146c8", "#c98a00")
_PEER_LOOKS = {"Draco": ("#46505c", "s"), "LAZ": ("#7d8894", "^"), "zstd": ("#b3a58c", "D")}
_DASHED = (0, (3, 1.6))
_VISIBLE_GAIN = 1.1
_STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 10,
    "text.color": _INK,
    "text.parse_math": False,
    "axes.labelcolor": _FAINT,
    "axes.edgecolor": _FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "xtick.color": _FAINT,
    "ytick.color": _FAINT,
    "ytick.left": False,
    "figure.constrained_layout.w_pad": 0.12,
    "figure.constrained_layout.h_pad": 0.08,
    "svg.fonttype": "none",
    "svg.hashsalt": "sweepzip",
}
_NO_DATE = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def plot(report: Report, title: str, path: Path) -> None:
    """Write D1 PSNR against bits, in the format that the suffix names."""
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        draw(report, title).savefig(path, dpi=130, metadata=_NO_DATE.get(path.suffix.lower()))


def draw(report: Report, title: str) -> Figure:
    """One curve for each codec and kind of fidelity. An exact copy has no PSNR, so no mark."""
    rows = [row for row in report.rows if math.isfinite(row.d1_psnr_db)]
    fields = list(dict.fromkeys(name for row in rows for name in row.field_bpp))
    panels: dict[str, Callable[[Row], float]] = {"Geometry": lambda row: row.geometry_bpp}
    if fields:
        others = printable(fields[0])[:30] if len(fields) == 1 else f"{len(fields)} other fields"
        panels[f"Geometry and {others}"] = lambda row: row.bpp
    figure = Figure(figsize=(9.4 if fields else 7.6, 4.8), layout="constrained")
    figure.suptitle(printable(title), x=0.014, ha="left", fontsize=12.5, weight="bold")
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    looks = _looks(rows)
    for axes, (heading, rate) in zip(all_axes, panels.items(), strict=True):
        for label, look in looks.items():
            _curves(axes, [row for row in rows if row.label == label], rate, look)
        _mark_gain(axes, rows, rate, looks)
        axes.margins(y=0.11)
        axes.set_title(heading, loc="left", fontsize=10.5)
        axes.set_xlabel("Bits a point (fewer is better)")
        axes.set_xlim(left=0)
        axes.locator_params(steps=[1, 2, 5, 10])
        axes.grid(color=_RULE, linewidth=0.8)
    all_axes[0].set_ylabel("D1 PSNR, dB (higher is better)")
    _name_fidelities(all_axes[-1], rows)
    handles = [Line2D([], [], label=label, **look) for label, look in looks.items()]
    if len({row.fidelity.depth is None for row in rows}) == 2:
        hollow: dict = {"marker": "o", "markerfacecolor": "white", "linestyle": _DASHED}
        handles.append(Line2D([], [], label="max error mode", color=_FAINT, **hollow))
    if handles:
        figure.legend(
            handles=handles,
            loc="outside lower center",
            ncols=min(len(handles), 6 if fields else 4),
            frameon=False,
        )
    return figure


def _looks(rows: list[Row]) -> dict[str, dict]:
    """Models are bold and in colour, peers thin and muted."""
    looks: dict[str, dict] = {}
    colours = itertools.cycle(_MODEL_COLOURS)
    for label, row in {row.label: row for row in rows}.items():
        colour, marker = (next(colours), "o") if row.model else _PEER_LOOKS[row.codec]
        width, size, layer = (2.4, 6.5, 4) if row.model else (1.3, 4.5, 3)
        looks[label] = {"color": colour, "marker": marker, "lw": width, "ms": size, "zorder": layer}
    return looks


def _curves(axes: Axes, rows: list[Row], rate: Callable[[Row], float], look: dict) -> None:
    kinds = [
        sorted((row for row in rows if bool(row.fidelity.depth) == voxels), key=_quality)
        for voxels in (True, False)
    ]
    for curve in filter(None, kinds):
        dashed = all(kinds) and curve is kinds[1]
        style: dict = {"linestyle": _DASHED, "markerfacecolor": "white"} if dashed else {}
        axes.plot(
            [*map(rate, curve)], [*map(_quality, curve)], label=curve[0].label, **look, **style
        )


def _mark_gain(
    axes: Axes, rows: list[Row], rate: Callable[[Row], float], looks: dict[str, dict]
) -> None:
    """Above the finest fidelity, an arrow from the smallest peer to the smallest model."""
    finest = [row for row in rows if row.fidelity == max(rows, key=_quality).fidelity]
    own = min((row for row in finest if row.model), key=rate, default=None)
    peer = min((row for row in finest if not row.model), key=rate, default=None)
    if not own or not peer or rate(peer) < _VISIBLE_GAIN * rate(own):
        return
    colour, level = looks[own.label]["color"], max(map(_quality, finest))
    raised = offset_copy(axes.transData, cast(Figure, axes.figure), y=8, units="points")
    arrow = {"arrowstyle": "->", "color": colour, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (rate(own), level), (rate(peer), level), raised, raised, arrow)
    text = f"{rate(peer) / rate(own):.1f}\N{MULTIPLICATION SIGN} smaller"
    middle = (rate(own) + rate(peer)) / 2, level
    axes.annotate(
        text, middle, (0, 12), "data", "offset points", ha="center", color=colour, weight="bold"
    )


def _quality(row: Row) -> float:
    return row.d1_psnr_db


def _name_fidelities(axes: Axes, rows: list[Row]) -> None:
    """In the right margin, level with their marks. Names that would collide share a label."""
    levels = {str(row.fidelity): row.d1_psnr_db for row in reversed(rows)}
    low, high = axes.get_ylim()
    groups: list[tuple[float, list[str]]] = []
    for name in sorted(levels, key=levels.__getitem__):
        if not groups or levels[name] - groups[-1][0] > (high - low) / 16:
            groups.append((levels[name], []))
        groups[-1][1].insert(0, name)
    for level, names in groups:
        place = axes.get_yaxis_transform()
        axes.text(1.02, level, "\n".join(names), transform=place, va="center", color=_FAINT, size=9)
