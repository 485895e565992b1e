"""Opens the device that a backend's name stands for."""

import functools
import os
import sys

from vkcompile import _engine

NAMES = ("auto", "vulkan", "cpu", "eager")

# Set by the command line, which overrides the program's choice.
override: str | None = None


def choose(name: str) -> _engine.Backend:
    if name == "webgpu":
        raise RuntimeError('backend "webgpu" needs a browser; use "vulkan" here')
    if name not in NAMES:
        raise ValueError(f"unknown backend {name!r}; choose one of {', '.join(NAMES)}")
    return _open(override or name)


@functools.cache
def _open(name: str) -> _engine.Backend:
    if name != "auto":
        return {
            "vulkan": _engine.open_vulkan,
            "cpu": _engine.open_cpu,
            "eager": _engine.open_eager,
        }[name]()
    if os.environ.get("VKCOMPILE_DEVICE") or any(device[-1] for device in _engine.vulkan_devices()):
        backend = _open("vulkan")
        print(f"vkcompile: using {backend.name}", file=sys.stderr)
        return backend
    print("vkcompile: no GPU found, so graphs run with eager PyTorch", file=sys.stderr)
    return _open("eager")
