"""The built-in torch: a subset of PyTorch for machines and browsers that lack the real one."""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType

ABSENCE = "is not in vkcompile's built-in subset of PyTorch; install PyTorch to use it"
CHOICES = ("real", "builtin")

_HERE = os.path.dirname(__file__)
_PACKAGES = ("torch", "functorch", "safetensors")
# These are built on real PyTorch's dispatcher.
_REPLACED = [f"vkcompile._resident{part}" for part in ("", "_bypasses", "_host", "_memory")]


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name in _REPLACED:
            return importlib.util.spec_from_file_location(name, os.path.join(_HERE, "resident.py"))
        if name.partition(".")[0] not in _PACKAGES:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path or [_HERE])
        if spec is None:
            # With no `name`, this also is what `from torch import ...` raises.
            raise ModuleNotFoundError(f"{name} {ABSENCE}")
        return spec


_FINDER = _Finder()


def is_active() -> bool:
    return _FINDER in sys.meta_path


def choose(which: str | None) -> None:
    """Settles what `import torch` gives. With None, that is PyTorch if it is installed."""
    if which not in (None, *CHOICES):
        raise ValueError(f"unknown torch {which!r}; choose one of {', '.join(CHOICES)}")
    if is_active():
        if which == "real":
            raise RuntimeError("the built-in torch is already in use")
        return
    is_imported = sys.modules.get("torch") is not None
    if which != "builtin" and (is_imported or importlib.util.find_spec("torch") is not None):
        return
    if which == "real":
        raise ModuleNotFoundError("PyTorch is not installed: pip install torch", name="torch")
    if is_imported:
        raise RuntimeError("the built-in torch cannot be used once PyTorch has been imported")
    sys.modules.pop("torch", None)
    sys.meta_path.insert(0, _FINDER)
