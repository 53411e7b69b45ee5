import json
import shutil
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

from sweepzip.errors import SweepzipError
from sweepzip.formats import read, write
from sweepzip.options import Fidelity
from sweepzip.sweep import Sweep
from sweepzip.verify import FidelityError
from sweepzip_models import Decoder, Encoder
from sweepzip_models.catalog import model_path
from sweepzip_models.commands.evaluate import app
from sweepzip_models.evaluation.plot import draw, plot
from sweepzip_models.evaluation.run import Study, evaluate
from sweepzip_models.evaluation.tables import tables
from sweepzip_models.simulator import Lidar, drive

SMALL = Lidar(beams=8, firings=300)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("eval") / "drive"
    write(path, drive(3, lidar=SMALL))
    return path


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    twin = shutil.copy(model_path("fast"), tmp_path_factory.mktemp("eval") / "twin.safetensors")
    fidelities = [Fidelity(depth=14), Fidelity(depth=12), Fidelity(lossless=True)]
    return evaluate(drive(1, lidar=SMALL), Study(fidelities, ["fast", str(twin)], ["laz"]))


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def test_json_gives_the_size_and_error_of_real_frames(folder):
    result = run(
        folder, "--max-error", "0.02", "--lossless", "--peers", "zstd", "--sweeps", 2, "--json"
    )
    found, sweeps = json.loads(result.stdout), list(read(folder))[:2]
    encoder, decoder = Encoder(max_error=0.02), Decoder()
    frames = [encoder.encode(sweep) for sweep in sweeps]
    moved = np.vstack([decoder.decode(f).xyz - s.xyz for f, s in zip(frames, sweeps, strict=True)])
    own, peer, exact, _ = found["rows"]
    assert own["bpp"] == 8 * sum(map(len, frames)) / len(moved)
    assert own["geometry_bpp"] + own["field_bpp"]["intensity"] == pytest.approx(own["bpp"])
    assert own["worst_error_m"] == pytest.approx(np.linalg.norm(moved, axis=1).max())
    mean_m2 = (moved**2).sum(axis=1).mean()
    assert own["d1_psnr_db"] == pytest.approx(10 * np.log10(3 * 59.7**2 / mean_m2), abs=0.05)
    assert peer["codec"] == "zstd" and 0.018 < peer["worst_error_m"] <= 0.02
    assert (exact["d1_psnr_db"], exact["f1"], exact["worst_error_m"]) == (None, 1, 0)
    assert "first 2 of 3 sweeps" in result.stderr


def test_the_table_and_plot_come_without_draco(folder, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "DracoPy", None)
    picture = tmp_path / "rd.svg"
    text = run(folder, "--depth", "12,13", "--xyz", "--plot", picture, "--title", "$x^$ <b>").stdout
    assert "Draco is left out: it needs pip install '.[eval]'" in text
    assert text.count("| depth 13 | LAZ ") == 2 and "intensity" not in text
    words = set(ElementTree.parse(picture).getroot().itertext())
    assert {"$x^$ <b>", "sweepzip fast", "LAZ", "zstd", "depth 12"} <= words


def test_each_model_and_peer_is_a_curve_through_its_lossy_rows(report):
    geometry, total = draw(report, "").axes
    assert len({line.get_color() for line in total.lines}) == 3
    fine, coarse = report.rows[0], report.rows[3]
    assert geometry.lines[0].get_xydata().tolist() == [
        [row.geometry_bpp, row.d1_psnr_db] for row in (coarse, fine)
    ]
    assert list(total.lines[0].get_xdata()) == [coarse.bpp, fine.bpp]


def test_the_plot_is_small_and_repeatable(report, tmp_path):
    for name in "a.svg", "b.svg":
        plot(report, "Drive", tmp_path / name)
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()
    assert (tmp_path / "a.svg").stat().st_size < 50_000


def test_a_peer_that_cannot_take_part_is_named_with_the_reason(report):
    assert [row.codec for row in report.rows if row.fidelity.lossless] == ["sweepzip"] * 2
    assert "LAZ is left out at lossless: it stores positions on a grid" in tables(report)


def test_names_stay_text_and_losses_are_listed(report):
    row = replace(report.rows[0], field_bpp={"a|\x1b[2J\n": 1.0}, not_kept=["order"])
    head, _, line = tables(replace(report, rows=[row])).splitlines()[2:5]
    assert head.endswith(r"| a\|\\x1b\[2J\\n |")
    assert "Does not keep" in head and "| order " in line


def test_a_frame_that_breaks_its_promise_stops_the_evaluation(monkeypatch):
    decode = Decoder.decode

    def nudged(self, frame):
        sweep = decode(self, frame)
        points = sweep.points.copy()
        points["x"] += 0.01
        return replace(sweep, points=points)

    monkeypatch.setattr(Decoder, "decode", nudged)
    with pytest.raises(FidelityError, match="moved"):
        evaluate(drive(1, lidar=SMALL), Study([Fidelity()], peers=[]))


def test_an_empty_sweep_passes_but_is_not_enough():
    study, empty = Study([Fidelity()]), Sweep(np.empty((0, 4), "f4"))
    assert evaluate([empty, *drive(1, lidar=SMALL)], study).rows[0].f1 == 1
    with pytest.raises(SweepzipError, match="no finite point"):
        evaluate([empty], study)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--depth 12,x", "whole numbers"),
        ("--depth 40", "depth is 40"),
        ("--max-error nan", "max_error is nan"),
        ("--peers gpcc", "peer is 'gpcc'"),
        ("--model absent", "neither a weights file"),
        ("--peak 0", "peak is 0"),
        ("--plot a.txt", "ending in .svg"),
        ("--lossless --plot a.svg", "no distortion"),
        ("--plot taken.svg", "--force"),
        ("--downstream", r"pip install '\.\[downstream\]'"),
    ],
)
def test_bad_options_name_their_cause(folder, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "pypatchworkpp", None)
    (tmp_path / "taken.svg").write_text("mine")
    with pytest.raises(SweepzipError, match=message):
        run(folder, *arguments.split())
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("taken.svg", "mine")]


def test_downstream_tasks_notice_coarse_voxels_but_not_an_exact_copy(capfd):
    for package in "kiss_icp", "pypatchworkpp":
        pytest.importorskip(package, reason="needs the downstream extra")
    study = Study([Fidelity(lossless=True), Fidelity(depth=9)], peers=[], downstream=True)
    found = evaluate(drive(3, lidar=Lidar(beams=16, firings=400), poses=True), study)
    exact, coarse = (row.downstream for row in found.rows)
    assert exact == found.downstream_original and exact.ground_iou == 1
    assert (
        exact.odometry_vs_original.translation_m < 1e-9 < exact.odometry_vs_recorded.translation_m
    )
    assert coarse.odometry_vs_original.translation_m > 0.001 and coarse.ground_iou < 0.99
    assert "original, shuffled" in tables(found)
    assert capfd.readouterr().out == ""
