"""Generators and random ops. A generator gives each op a seed, from which a kernel draws."""

import contextlib
import operator
import os
import struct
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, _natives
from torch._data import require_cpu
from torch._subset import module_getattr

_WORD = 2**64 - 1


class Generator:
    __module__ = "torch"

    def __init__(self, device: Any = "cpu") -> None:
        require_cpu(device)
        self.device = torch.device("cpu")
        self._seed = self._draws = 0

    def manual_seed(self, seed: int) -> "Generator":
        if not -(2**63) <= operator.index(seed) <= _WORD:
            raise ValueError("a seed must fit in 64 bits")
        self._seed, self._draws = operator.index(seed) & _WORD, 0
        return self

    def seed(self) -> int:
        return self.manual_seed(int.from_bytes(os.urandom(8)))._seed

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> Tensor:
        return torch.frombuffer(struct.pack("<QQ", self._seed, self._draws), dtype=torch.uint8)

    def set_state(self, new_state: Tensor) -> "Generator":
        if new_state.dtype is not torch.uint8 or new_state.shape != (16,):
            raise RuntimeError("the state does not come from a generator of the built-in torch")
        self._seed, self._draws = struct.unpack("<QQ", bytes(memoryview(new_state)))
        return self

    def _next_seed(self) -> int:
        """SplitMix64, less the sign bit."""
        self._draws += 1
        word = (self._seed + self._draws * 0x9E3779B97F4A7C15) & _WORD
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            word = (word ^ word >> shift) * factor & _WORD
        return (word ^ word >> 31) >> 1


default_generator = Generator()
default_generator.seed()


class _Choice(threading.local):
    generator = default_generator


_choice = _Choice()


def next_seed() -> int:
    return _choice.generator._next_seed()


@contextlib.contextmanager
def drawing_from(generator: Generator) -> Iterator[None]:
    if not isinstance(generator, Generator):
        raise TypeError(f"generator must be a torch.Generator, not {type(generator).__name__}")
    before, _choice.generator = _choice.generator, generator
    try:
        yield
    finally:
        _choice.generator = before


def manual_seed(seed: int) -> Generator:
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    return default_generator.seed()


def initial_seed() -> int:
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(devices: Any = None, enabled: bool = True) -> Iterator[None]:
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)


def _add_factory(name: str, fill: str) -> None:
    def make(*size: Any, generator: Any = None, requires_grad: bool = False, **options: Any) -> Any:
        drawn = getattr(torch.empty(*size, **options), fill)(generator=generator)
        return drawn.requires_grad_() if requires_grad else drawn

    setattr(_natives.functions, name, _natives.wrap(name, make))


_add_factory("rand", "uniform_")
_add_factory("randn", "normal_")


@_natives.method
def random_(self: Tensor, *bounds: int, generator: Any = None) -> Tensor:
    if bounds:
        low, high = (0, *bounds)[-2:]
    elif self.is_floating_point():
        low, high = 0, int(2 / torch.finfo(self.dtype).eps) + 1
    else:
        low, high = 0, 2 if self.dtype is torch.bool else torch.iinfo(self.dtype).max + 1
    if low >= high:
        raise RuntimeError(f"random_() needs a lower bound below the upper, not {low} and {high}")
    halves = torch.empty(2, *self.shape, dtype=torch.float64).uniform_(generator=generator)
    words = (halves[0] * 2**31).long() << 32 | (halves[1] * 2**32).long()
    return self.copy_((words % (high - low) if high - low < 2**63 else words) + low)


@_natives.function
def randint(*args: Any, generator: Any = None, dtype: Any = torch.int64, **options: Any) -> Tensor:
    named = [options.pop(name) for name in ("low", "high", "size") if name in options]
    *bounds, size = *args, *named
    if len(bounds) not in (1, 2) or not isinstance(size, tuple | list):
        raise TypeError("randint() takes an optional low, a high, and a tuple of sizes")
    needs_grad = options.pop("requires_grad", False)
    drawn = torch.empty(size, dtype=dtype or torch.int64, **options)
    return drawn.random_(*map(int, bounds), generator=generator).requires_grad_(needs_grad)


@_natives.function
def randint_like(input: Tensor, *bounds: int, dtype: Any = None, **options: Any) -> Tensor:
    return randint(*bounds, size=input.shape, dtype=dtype or input.dtype, **options)


@_natives.function
def randperm(n: int, *, generator: Any = None, dtype: Any = None, device: Any = None) -> Tensor:
    keys = memoryview(torch.rand(n, dtype=torch.float64, generator=generator, device=device))
    return torch.tensor(sorted(range(n), key=keys.__getitem__), dtype=dtype or torch.int64)


@_natives.function
def normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, **options: Any) -> Tensor:
    if size is not None:
        needs_grad, generator = options.pop("requires_grad", False), options.pop("generator", None)
        drawn = torch.empty(size, **options).normal_(mean, std, generator=generator)
        return drawn.requires_grad_(needs_grad)
    if (torch.as_tensor(std) < 0).any():
        raise RuntimeError("normal() needs a std that is not negative")
    with torch.no_grad():
        return mean + std * torch.randn_like(mean + std, **options)


__getattr__ = module_getattr(__name__)
