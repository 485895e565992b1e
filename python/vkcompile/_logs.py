"""The loggers that `TORCH_LOGS` and `torch._logging.set_logs` switch on."""

import functools
import logging

from torch._logging._internal import getArtifactLogger

# TorchDynamo's own names, which people's logging configurations already have.
_MODULES = {
    "graph_breaks": "torch._dynamo.symbolic_convert",
    "recompiles": "torch._dynamo.guards",
    "guards": "torch._dynamo.guards",
    "graph_code": "torch._dynamo.output_graph",
}


@functools.cache
def _logger(topic: str) -> logging.Logger:
    return getArtifactLogger(_MODULES[topic], topic)


def enabled(topic: str) -> logging.Logger | None:
    logger = _logger(topic)
    return logger if logger.isEnabledFor(logging.DEBUG) else None
