"""Opens the device that a backend's name stands for."""

import functools
import os
import sys
from collections.abc import Callable

from vkcompile import _builtin, _engine, _webgpu

NAMES = ("auto", "vulkan", "webgpu", "cpu", "eager")

# Set by the command line, which overrides the program's choice.
override: str | None = None
# Called whenever something is about to be compiled.
on_choice: Callable[[], None] | None = None
open_devices: list[_engine.Device] = []

_PYTORCH_NAMES = {None: "auto", "inductor": "auto", "cudagraphs": "auto", "aot_eager": "eager"}


def translate(backend: object) -> str:
    """The name for what a program gave `torch.compile` as its backend."""
    if override is not None:
        return override
    if not isinstance(backend, str | None):
        raise TypeError(
            f"the backend {backend!r} needs an FX graph, which vkcompile does not make;"
            f" choose one of {', '.join(NAMES)}"
        )
    return _PYTORCH_NAMES.get(backend, str(backend))


def choose(name: str) -> _engine.Backend:
    if on_choice is not None:
        on_choice()
    return open_named(name)


def open_named(name: str) -> _engine.Backend:
    name = override or name
    if name not in NAMES:
        raise ValueError(f"unknown backend {name!r}; choose one of {', '.join(NAMES)}")
    return _open(name)


@functools.cache
def _open(name: str) -> _engine.Backend:
    if name != "auto":
        backend = {
            "vulkan": _engine.open_vulkan,
            "webgpu": _webgpu.open_backend,
            "cpu": _engine.open_cpu,
            "eager": _engine.open_eager,
        }[name]()
        if backend.device is not None:
            open_devices.append(backend.device)
        return backend
    backend, message = _best_in_browser() if sys.platform == "emscripten" else _best_native()
    print(f"vkcompile: {message}", file=sys.stderr)
    return backend


def _best_native() -> tuple[_engine.Backend, str]:
    devices = _engine.vulkan_devices()
    if os.environ.get("VKCOMPILE_DEVICE") or any(device[-1] for device in devices):
        backend = _open("vulkan")
    elif _builtin.is_active():
        backend = _open("vulkan" if devices else "cpu")
    else:
        return _open("eager"), "no GPU found, so graphs run with eager PyTorch"
    return backend, f"using {backend.name}"


def _best_in_browser() -> tuple[_engine.Backend, str]:
    try:
        backend, reason = _open("webgpu"), ""
    except _webgpu.Unavailable as error:
        backend, reason = _open("cpu"), f", since {error}"
    return backend, f"using {backend.name}{reason}"
