"""MuSCLE's and EHEM's networks: their sizes, what they may see, training, and exact coding."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from benchmarks import ablations
from sweepzip import frame_info
from sweepzip.errors import ModelError
from sweepzip.verify import verify
from sweepzip_models import Decoder, Encoder
from sweepzip_models.catalog import model_path
from sweepzip_models.model import Model, build_network, export
from sweepzip_models.networks.layers import Dense, Perceptron
from sweepzip_models.networks.papers import arithmetic, ehem, octree
from sweepzip_models.networks.probe import probe
from sweepzip_models.planning import survey
from sweepzip_models.sensor import SensorTracker
from sweepzip_models.simulator import Lidar, drive
from sweepzip_models.training.optimise import Schedule, fit, initialise, mean_bits
from sweepzip_models.training.presets import BEST, EHEM, LIGHT_EHEM, MUSCLE, PRESETS
from sweepzip_models.training.recording import load_examples, record_examples
from weights import random_network

CPU = torch.device("cpu")
DEPTH = 9
EVERYTHING = replace(
    BEST, header=(32, 16), ancestral_width=16, descent=3, kernels=12, edges=4, cross_layers=(2, 1)
)
# No weight depends on the windows' lengths, so short ones try the whole of each preset quickly.
FULL_SIZE = {
    "muscle": replace(MUSCLE, window=64),
    "ehem": replace(EHEM, window=64, local=32),
    "light-ehem": replace(LIGHT_EHEM, window=64, local=32),
}
SMALL = ablations.MUSCLE | ablations.EHEM | {"best": BEST, "everything": EVERYTHING}
GROUPED = {name: design for name, design in SMALL.items() if design.cross_layers}
GROUPED["light-ehem"] = FULL_SIZE["light-ehem"]


@pytest.fixture(scope="module")
def sweeps():
    return list(drive(3, seed=5, lidar=Lidar(beams=16, firings=300)))


@pytest.fixture(scope="module")
def examples_for(sweeps, tmp_path_factory):
    clip, tracker = [], SensorTracker()
    for sweep in sweeps:
        clip.append(survey(sweep, tracker, clip[-1].landmarks if clip else None, None))

    def record(size, name="octree", rows=3000):
        stem, rng = tmp_path_factory.mktemp("examples") / "training", np.random.default_rng(0)
        record_examples([clip], {name: size}, rows, [DEPTH], stem, rng, lambda *_: None)
        return load_examples(stem, name)

    return record


def exported(**networks):
    return export(networks, model_path("fast").read_bytes())


def exact(network):
    for name, layer in network.dense_layers().items():
        layer.load_integers(name, **layer.to_integers())
    return network


def weights_of(module):
    return sum(weight.numel() for weight in module.parameters())


def round_trip(weights, sweeps, folder, **options):
    (path := folder / "model.safetensors").write_bytes(weights)
    encoder, decoder = Encoder(model=str(path), layout="octree", **options), Decoder(models=[path])
    frames = [encoder.encode(sweep) for sweep in sweeps]
    for sweep, frame in zip(sweeps, frames, strict=True):
        verify(sweep, decoder.decode(frame), encoder.options.fidelity)
    return frames


@pytest.mark.parametrize(("preset", "published"), [("ehem", 13.01e6), ("light-ehem", 6.34e6)])
def test_ehem_has_about_the_weights_of_its_table_2(preset, published):
    network = build_network("octree", PRESETS[preset]["octree"])
    assert weights_of(network) == pytest.approx(published, rel=0.15)


def test_muscle_has_the_layers_of_its_appendix_b():
    def mlp(*sizes):
        return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(sizes))

    network, intensity = (build_network(*each) for each in PRESETS["muscle"].items())
    past = network.temporal
    assert weights_of(network.ancestral) == mlp(24, 128, 128, 128, 128) + 4 * mlp(256, 128, 128)
    assert weights_of(past.top_down) == mlp(24, 64, 64, 64, 64) + 4 * mlp(128, 64, 64)
    assert weights_of(past.bottom_up) == mlp(64, 32, 32) + mlp(96, 64, 64)
    assert weights_of(past.convolutions) == 16 * mlp(3, 16, 32, 64)
    assert weights_of(network.trunk) == mlp(192, 128, 128, 128)
    assert weights_of(intensity) == mlp(8, 128, 128, 128, 128, 256) + mlp(3, 16, 32, 128)


@pytest.mark.parametrize("name", GROUPED)
@torch.no_grad()
def test_a_group_sees_earlier_groups_and_never_its_own_or_later_ones(name):
    design, generator = GROUPED[name], torch.Generator().manual_seed(1)
    network, group_of = random_network(design), torch.arange(design.window) % design.groups
    shape = 1, design.window, network.learned_features - design.channels
    encoded = torch.randint(-200, 200, shape, generator=generator).float()
    symbols = torch.randint(1, 255, shape[:2], generator=generator)
    for _ in ("float", "exact"):
        before = network.predict(encoded, symbols, range(design.groups))
        for group in {0, design.groups // 2, design.groups - 1}:
            changed = torch.where(group_of >= group, 255 - symbols, symbols)
            after = network.predict(encoded, changed, range(design.groups))
            assert torch.equal((after != before).any(1), group_of > group)
        exact(network)
    alone = network.predict(encoded, symbols, range(1, 2))
    assert torch.equal(alone, before[group_of == 1])


@pytest.mark.parametrize("name", SMALL)
def test_each_ablation_codes_a_stream(name, sweeps, tmp_path):
    round_trip(exported(octree=random_network(SMALL[name])), sweeps[:2], tmp_path, depth=DEPTH)


@pytest.mark.parametrize("preset", FULL_SIZE)
def test_each_preset_codes_a_stream_at_its_full_width_and_depth(preset, sweeps, tmp_path):
    sizes = PRESETS[preset] | {"octree": FULL_SIZE[preset]}
    networks = {name: random_network(size, name) for name, size in sizes.items()}
    round_trip(exported(**networks), sweeps[:2], tmp_path, depth=7)


def test_the_large_network_hands_over_to_the_small_one_for_fine_levels(sweeps, tmp_path):
    few = [replace(sweep, points=sweep.points[::9]) for sweep in sweeps[:2]]
    round_trip(exported(octree=random_network(EVERYTHING)), few, tmp_path, lossless=True)


def test_frames_do_not_depend_on_how_many_windows_run_at_once(sweeps, tmp_path, monkeypatch):
    weights = exported(octree=random_network(replace(EVERYTHING, groups=2)))
    frames = round_trip(weights, sweeps[:2], tmp_path, depth=DEPTH)
    monkeypatch.setitem(octree._CHUNK_NODES, "cpu", 5 * EVERYTHING.window)
    assert round_trip(weights, sweeps[:2], tmp_path, depth=DEPTH) == frames


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("octree", ablations.MUSCLE["O, T, B, CC"]),
        ("octree", ablations.EHEM["EHEM"]),
        ("intensity", ablations.INTENSITY["MLP"]),
        ("intensity", ablations.INTENSITY["CC"]),
    ],
)
def test_loss_falls_in_training_and_stays_there_in_frames(
    name, size, examples_for, sweeps, tmp_path
):
    network, examples = build_network(name, size), examples_for(size, name)
    initialise(network, 0)
    untrained = exported(**{name: network})
    before = mean_bits(network, examples)
    fit(network, examples, Schedule(40, 256), tmp_path / "checkpoint", lambda *_: None)
    after, trained = mean_bits(network, examples), exported(**{name: network})
    assert after < before - 0.5
    assert mean_bits(Model(trained, CPU).networks[name], examples) == pytest.approx(after, rel=0.01)
    field = "xyz" if name == "octree" else "intensity"
    sizes = [
        frame_info(round_trip(weights, sweeps[:2], tmp_path, depth=DEPTH)[1]).bytes_by_field[field]
        for weights in (untrained, trained)
    ]
    assert sizes[1] < 0.96 * sizes[0]


def test_every_weight_of_every_block_gets_a_gradient():
    network = random_network(EVERYTHING)
    probe(network).sum().backward()
    assert all(weight.grad.any() for weight in network.parameters())


@pytest.mark.parametrize(
    ("name", "heeds"),
    [
        ("OctSqueeze", set()),
        ("O", {"byte"}),
        ("O, T", {"byte", "ancestors"}),
        ("O, T, B", {"byte", "ancestors", "descendants"}),
        ("O, T, B, CC", {"byte", "ancestors", "descendants", "offsets"}),
    ],
)
@torch.no_grad()
def test_each_of_muscles_switches_adds_one_view_of_the_previous_octree(name, heeds, examples_for):
    full = ablations.MUSCLE["O, T, B, CC"]
    design, examples = ablations.MUSCLE[name], examples_for(full)
    network, found = random_network(design), set()
    for view in ("byte", "ancestors", "descendants", "offsets"):
        windows = examples._forest.windows(examples._windows, design.window, design)
        before, past = network.encode(windows), windows.past
        {
            "byte": windows.now.features[:, 16:],
            "ancestors": past.features[: past.starts[0]],
            "descendants": past.features[past.starts[1] :],
            "offsets": windows.offsets,
        }[view][:] = 100
        if not torch.equal(network.encode(windows), before):
            found.add(view)
    assert found == heeds


@pytest.mark.parametrize("gain", [1, 30])
@torch.no_grad()
def test_every_layer_gets_whole_numbers_within_its_proven_bound(gain, monkeypatch):
    network, seen = exact(random_network(EVERYTHING, gain=gain)), set()

    def checked(layer, x, forward=Dense.forward):
        assert torch.equal(x, x.round())
        assert x.abs().max() <= layer.limit
        seen.add(layer)
        return forward(layer, x)

    monkeypatch.setattr(Dense, "forward", checked)
    monkeypatch.delattr(Perceptron, "forward")  # So that each layer runs by itself.
    probe(network)
    assert seen == set(network.dense_layers().values())


@pytest.mark.parametrize(
    ("operation", "faulty"),
    [
        ("attend", lambda *inputs: arithmetic.attend(*inputs[:4], False).round()),
        ("normalise", lambda x, _: arithmetic.normalise(x, False).round()),
        ("nearest", lambda x, k: x.shape[1] - 1 - arithmetic.nearest(x.flip(1), k).flip(1)),
    ],
)
def test_the_self_test_refuses_a_device_that_rounds_or_breaks_ties_otherwise(
    operation, faulty, monkeypatch
):
    weights = exported(octree=random_network(EVERYTHING))
    monkeypatch.setattr(ehem, operation, faulty)
    with pytest.raises(ModelError, match="self-test"):
        Model(weights, CPU)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"neighbours": 9}, "at most 7 neighbours"),
        ({"local": 1 << 14}, "local is 16384"),
        ({"groups": 3}, "powers of two"),
        ({"window": 8}, "too short"),
        ({"window": 64.0}, "not a sweepzip weights file"),
    ],
)
def test_a_file_whose_design_breaks_the_bounds_is_refused(change, message):
    tensors = safetensors.torch.load(exported(octree=random_network(EVERYTHING)))
    description = json.loads(tensors["description"].numpy().tobytes())
    description["sizes"]["octree"] |= change
    tensors["description"] = torch.tensor(list(json.dumps(description).encode()), dtype=torch.uint8)
    with pytest.raises(ModelError, match=message):
        Model(safetensors.torch.save(tensors), CPU)
