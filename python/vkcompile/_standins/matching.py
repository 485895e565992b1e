"""The `match` statement."""

from typing import Any

from vkcompile._standins.intrinsics import ABSENT, exact_type, type_name

_SEQUENCE, _MAPPING, _MATCHES_ITSELF = 1 << 5, 1 << 6, 1 << 22


def is_sequence(subject: object) -> bool:
    return bool(exact_type(subject).__flags__ & _SEQUENCE)


def is_mapping(subject: object) -> bool:
    return bool(exact_type(subject).__flags__ & _MAPPING)


def match_keys(subject: Any, keys: tuple[Any, ...]) -> tuple[Any, ...] | None:
    values = []
    missing = object()
    for position, key in enumerate(keys):
        if key in keys[:position]:
            raise ValueError(f"mapping pattern checks duplicate key ({key!r})")
        value = subject.get(key, missing)
        if value is missing:
            return None
        values.append(value)
    return tuple(values)


def match_class(
    subject: object, kind: Any, names: tuple[str, ...], count: int
) -> tuple[Any, ...] | None:
    if not isinstance(kind, type):
        raise TypeError("called match pattern must be a class")
    if not isinstance(subject, kind):
        return None
    values = []
    if count:
        positional = getattr(kind, "__match_args__", None)
        itself = positional is None and kind.__flags__ & _MATCHES_ITSELF
        if positional is not None and type(positional) is not tuple:
            raise TypeError(
                f"{kind.__name__}.__match_args__ must be a tuple (got {type_name(positional)})"
            )
        allowed = 1 if itself else len(positional or ())
        if count > allowed:
            plural = "" if allowed == 1 else "s"
            raise TypeError(
                f"{kind.__name__}() accepts {allowed} positional sub-pattern{plural}"
                f" ({count} given)"
            )
        if positional is None:
            values.append(subject)
        else:
            names = positional[:count] + names
    for position, name in enumerate(names):
        if name in names[:position]:
            raise TypeError(f"{kind.__name__}() got multiple sub-patterns for attribute {name!r}")
        value = getattr(subject, name, ABSENT)
        if value is ABSENT:
            return None
        values.append(value)
    return tuple(values)
