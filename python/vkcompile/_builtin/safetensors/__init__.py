"""Reads safetensors files for the built-in torch, with no NumPy."""

from ._reader import SafetensorError, safe_open

__all__ = ["SafetensorError", "safe_open"]
