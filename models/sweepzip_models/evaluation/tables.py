"""A report as Markdown tables, padded so that they also read well on a terminal."""

from collections.abc import Iterator

from sweepzip.text import printable
from sweepzip_models.evaluation.downstream import Drift, Effect
from sweepzip_models.evaluation.results import Report, Row

Line = list[str]


def tables(report: Report) -> str:
    return "\n\n".join(_sections(report))


def _sections(report: Report) -> Iterator[str]:
    yield f"Bits a point, over {report.points:,} points in {_sweeps(report)}:"
    yield _sizes(report.rows)
    if any(row.fidelity.depth for row in report.rows):
        yield "At a depth, every codec keeps one point for each voxel, and no order or NaN points."
    for each in report.skipped:
        where = f" at {each.fidelity}" if each.fidelity else ""
        yield f"{each.codec} is left out{where}: {each.reason}."
    yield f"Error, with a PSNR peak of {report.peak_m:g} m, and the median time for a sweep:"
    yield _errors(report.rows)
    if report.downstream_original and report.downstream_shuffled:
        yield "Odometry error for a sweep, against the original and the recorded poses, and ground:"
        yield _effects(
            [
                (["", "original"], report.downstream_original),
                (["", "original, shuffled"], report.downstream_shuffled),
                *((_names(row), row.downstream) for row in report.rows if row.downstream),
            ]
        )


def _sweeps(report: Report) -> str:
    return "1 sweep" if report.sweeps == 1 else f"{report.sweeps:,} sweeps"


def _names(row: Row) -> Line:
    return [str(row.fidelity), row.label]


def _sizes(rows: list[Row]) -> str:
    fields = list(dict.fromkeys(name for row in rows for name in row.field_bpp))
    lines = [["Fidelity", "Codec", "Does not keep", "Total", "Geometry", *fields]]
    for row in rows:
        rates = row.bpp, row.geometry_bpp, *(row.field_bpp.get(name, 0) for name in fields)
        lines.append([*_names(row), ", ".join(row.not_kept), *(f"{bpp:z.2f}" for bpp in rates)])
    if any(row.not_kept for row in rows):
        return _markdown(lines, words=3)
    return _markdown([line[:2] + line[3:] for line in lines])


def _errors(rows: list[Row]) -> str:
    head = ["D1 dB", "D2 dB", "Chamfer mm2", "F1", "Worst mm", "Encode ms", "Decode ms"]
    lines = [
        [
            *_names(row),
            f"{row.d1_psnr_db:.2f}",
            f"{row.d2_psnr_db:.2f}",
            f"{1e6 * row.chamfer_m2:.2f}",
            f"{row.f1:.4f}",
            f"{1000 * row.worst_error_m:.2f}",
            f"{1000 * row.encode_s:.0f}",
            f"{1000 * row.decode_s:.0f}",
        ]
        for row in rows
    ]
    return _markdown([["Fidelity", "Codec", *head], *lines])


def _effects(effects: list[tuple[Line, Effect]]) -> str:
    def cells(drift: Drift | None) -> Line:
        if drift is None:
            return ["", ""]
        return [f"{1000 * drift.translation_m:.1f}", f"{drift.rotation_deg:.4f}"]

    head = ["Original mm", "Original deg", "Recorded mm", "Recorded deg", "Ground IoU"]
    lines = [
        [
            *names,
            *cells(effect.odometry_vs_original),
            *cells(effect.odometry_vs_recorded),
            f"{effect.ground_iou:.4f}",
        ]
        for names, effect in effects
    ]
    return _markdown([["Fidelity", "Codec", *head], *lines])


def _markdown(lines: list[Line], words: int = 2) -> str:
    """The first line is the heading. Columns after the first `words` hold numbers."""
    columns = []
    for number, column in enumerate(zip(*lines, strict=True)):
        head, *body = map(_escaped, column)
        width = max(3, *map(len, [head, *body]))
        rule, pad = ("---", str.ljust) if number < words else ("--:", str.rjust)
        columns.append([pad(cell, width) for cell in (head, rule.rjust(width, "-"), *body)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))


def _escaped(text: str) -> str:
    return "".join(f"\\{char}" if char in "\\|<[" else char for char in printable(text))
