import logging


def enabled(topic: str) -> logging.Logger | None:
    return None


def is_verbose() -> bool:
    return False
