"""`copy.copy` and `copy.deepcopy`, for built-in containers and ordinary instances."""

import copyreg
from typing import Any

import torch

from vkcompile._standins.intrinsics import (
    ABSENT,
    OPAQUE,
    derives,
    exact_type,
    guarded,
    identity_in,
    special,
    untraced,
)
from vkcompile._standins.registry import replaces

# Each is its own copy.
ATOMS = frozenset(
    type(example)
    for example in (None, ..., NotImplemented, 0, 0.0, 0j, True, "", b"", range(0), len, untraced)
) | {torch.dtype}
_PICKLING_HOOKS = ("__reduce__", "__getstate__", "__getnewargs__", "__getnewargs_ex__")
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def _is_only_a_dict(kind: type) -> bool:
    """Whether pickling takes an instance to be its `__dict__` and nothing else."""
    own = kind.__mro__[:-1]
    return (
        all(base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE for base in own)
        and not any(name in vars(base) for base in own for name in _PICKLING_HOOKS)
        and kind.__dictoffset__ != 0
        and not copyreg._slotnames(kind)  # type: ignore[attr-defined]
    )


def _instance_state(instance: object) -> Any:
    """The `__dict__`, where `object.__reduce_ex__` would give just that."""
    if not guarded(_is_only_a_dict, exact_type(instance)):
        return ABSENT
    attributes = object.__getattribute__(instance, "__dict__")
    return ABSENT if any([name in attributes for name in _PICKLING_HOOKS]) else attributes


@replaces(object.__reduce_ex__)
def _reduce(self: Any, protocol: int, /) -> Any:
    state = _instance_state(self) if type(protocol) is int and protocol >= 2 else ABSENT
    if state is ABSENT:
        return untraced(OPAQUE, object.__reduce_ex__, self, protocol)
    # Both are the defaults, but a `__getattribute__` sees them looked up.
    _ = self.__reduce__, self.__getstate__
    return copyreg.__newobj__, (exact_type(self),), state or None, None, None  # type: ignore[attr-defined]


def deepcopy(original: Any, x: Any, memo: Any = None) -> Any:
    """`copy.deepcopy` keeps its memo by address, which new objects do not have while tracing."""
    return _copy(original, x, {}) if memo is None else untraced(OPAQUE, original, x, memo)


def _copy(original: Any, x: Any, memo: dict[int, Any]) -> Any:
    kind, module = exact_type(x), original.__globals__
    if kind in ATOMS or derives(kind, type):
        return x
    result = memo.get(identity_in(memo, x), ABSENT)
    if result is not ABSENT:
        return result
    if kind is list:
        result = memo[identity_in(memo, x)] = []
        for item in x:
            result.append(_copy(original, item, memo))
    elif kind is dict:
        result = memo[identity_in(memo, x)] = {}
        for key, value in x.items():
            result[_copy(original, key, memo)] = _copy(original, value, memo)
    elif kind is tuple:
        items = [_copy(original, item, memo) for item in x]
        if all([new is old for new, old in zip(items, x, strict=True)]):
            return x
        result = memo.setdefault(identity_in(memo, x), tuple(items))  # a cycle may have got there
    elif kind is set:
        result = memo[identity_in(memo, x)] = set([_copy(original, item, memo) for item in x])
    elif kind not in module["dispatch_table"] and _copies_as_usual(x):
        _ = getattr(x, "__deepcopy__", None)  # a `__getattribute__` sees this too
        _, _, state, _, _ = x.__reduce_ex__(4)
        result = memo[identity_in(memo, x)] = kind.__new__(kind)
        if state is not None:
            state = _copy(original, state, memo)
            _ = hasattr(result, "__setstate__")
            result.__dict__.update(state)
    else:
        return untraced(OPAQUE, original, x, memo)
    memo.setdefault(identity_in(memo, memo), []).append(x)  # so that its address is not reused
    return result


def _copies_as_usual(x: object) -> bool:
    state = _instance_state(x)
    if state is ABSENT or special(x, "__reduce_ex__") is not object.__reduce_ex__:
        return False
    hooks = ("__deepcopy__", "__setstate__", "__getattr__")
    return "__reduce_ex__" not in state and all(
        [special(x, name) is ABSENT and name not in state for name in hooks]
    )
