"""Switches the compiler's logs on and off."""

import logging

from torch._logging._internal import TOPICS, getArtifactLogger
from torch._subset import module_getattr, unsupported


def set_logs(**topics: bool) -> None:
    if unknown := topics.keys() - TOPICS:
        raise unsupported(f"the log {min(unknown)!r}")
    for topic in TOPICS:
        getArtifactLogger("", topic).setLevel(logging.DEBUG if topics.get(topic) else logging.INFO)


__getattr__ = module_getattr(__name__)
