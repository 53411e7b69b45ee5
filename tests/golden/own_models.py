"""Tiny models with random weights, for the blocks that users can train but no shipped model has."""

from sweepzip_models.design import Design
from sweepzip_models.model import REQUIRED, export
from sweepzip_models.networks.network import Size
from weights import random_network

PAPERS = {
    "muscle": {
        "octree": Design(
            header=(16,),
            ancestral_width=8,
            rounds=2,
            past_byte=True,
            past_width=8,
            descent=3,
            neighbours=5,
            kernels=4,
            kernel=(8,),
        ),
        "intensity": Size((8,), convolution=4),
    },
    "ehem": {
        "octree": Design(
            header=(16,),
            window=128,
            groups=2,
            channels=8,
            edges=6,
            heads=2,
            local=32,
            self_layers=(2, 1, 1),
            cross_layers=(2, 1),
        )
    },
}


def weights(name):
    sizes = dict.fromkeys(REQUIRED, Size((7,))) | PAPERS[name]
    return export({key: random_network(size, key) for key, size in sizes.items()})
