"""Weights files that are not the shipped ones."""

import torch
from safetensors.numpy import load_file, save_file

from sweepzip_models.catalog import model_path
from sweepzip_models.model import build_network


def retrained(path):
    """Write a model that works like `fast` under another hash, and return its path."""
    save_file(load_file(model_path("fast")), path, {"trained": "again"})
    return path


def random_network(size, name="octree", gain=1.0):
    """Unlike one that is set up for training, it gives every layer a say in the output."""
    network, generator = build_network(name, size), torch.Generator().manual_seed(0)
    for layer in network.dense_layers().values():
        spread = gain / layer.weight.shape[1] ** 0.5
        torch.nn.init.normal_(layer.weight, std=spread, generator=generator)
    return network
