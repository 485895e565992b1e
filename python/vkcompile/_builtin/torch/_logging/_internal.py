import functools
import logging
import os

TOPICS = {"graph_breaks", "graph_code", "guards", "recompiles"}


@functools.cache
def _logger(topic: str) -> logging.Logger:
    logger = logging.getLogger(f"torch._dynamo.__{topic}")
    is_asked = topic in os.environ.get("TORCH_LOGS", "").split(",")
    logger.setLevel(logging.DEBUG if is_asked else logging.INFO)
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
    return logger


def getArtifactLogger(module: str, topic: str) -> logging.Logger:
    return _logger(topic)
