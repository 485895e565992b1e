"""Stands in for the `torch._dynamo` package, which takes seconds to import.

The usual names are there at once. Any other loads the real package, since `torch.export`,
`torch.func` and others are built on its insides.
"""

import contextlib
import functools
import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

PACKAGE = "torch._dynamo"
# These real submodules work without the rest.
_STANDALONE = (f"{PACKAGE}.config", f"{PACKAGE}._trace_wrapped_higher_order_op")

type Names = dict[str, Any]


class Shell(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """The package's module with its code not yet run, and the importer of its submodules."""

    def __init__(self, names: Names, submodules: dict[str, Names], lasting: Names) -> None:
        """`lasting` has the names that replace the real package's own once that has loaded."""
        spec = importlib.util.find_spec(PACKAGE)
        assert spec is not None and spec.loader is not None
        self._run_package = spec.loader.exec_module
        self._package = importlib.util.module_from_spec(spec)
        self._lasting = lasting
        self._submodules = {name: ModuleType(f"{PACKAGE}.{name}") for name in submodules}
        self._provisional = {**names, **lasting, **self._submodules}
        self._fill(self._package, self._provisional)
        for name, module in self._submodules.items():
            self._fill(module, submodules[name])
        vars(torch)["_dynamo"] = self._package
        sys.meta_path.insert(0, self)

    def _fill(self, module: ModuleType, names: Names) -> None:
        vars(module).update(names, __getattr__=functools.partial(self._find, module.__name__))
        sys.modules[module.__name__] = module

    def _find(self, module: str, name: str) -> Any:
        # Tools that look through every module ask for these.
        if name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        self._load_real()
        return getattr(importlib.import_module(module), name)

    def _load_real(self) -> None:
        if self not in sys.meta_path:
            return
        sys.meta_path.remove(self)
        for module in self._submodules.values():
            del sys.modules[module.__name__]
        for name in [*self._provisional, "__getattr__"]:
            with contextlib.suppress(AttributeError):
                delattr(self._package, name)
        self._run_package(self._package)
        vars(self._package).update(self._lasting)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_ours = name.startswith(f"{PACKAGE}.") and name not in _STANDALONE
        return ModuleSpec(name, self) if is_ours else None

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever this leaves in sys.modules.
        del sys.modules[module.__name__]
        self._load_real()
        importlib.import_module(module.__name__)
