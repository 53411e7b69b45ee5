"""Weights files that are not the shipped ones."""

from safetensors.numpy import load_file, save_file

from sweepzip_models.catalog import model_path


def retrained(path):
    """Write a model that works like `fast` under another hash, and return its path."""
    save_file(load_file(model_path("fast")), path, {"trained": "again"})
    return path
