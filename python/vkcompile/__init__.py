"""Traces PyTorch programs, resumes after any graph break, and runs the graphs on Vulkan."""

from vkcompile._engine import VERSION as __version__
from vkcompile import _standins  # the engine needs these, and they must load before it runs
from vkcompile._compiled import compile, explain, report, reset
from vkcompile._controls import disable, graph_break, is_compiling, skip_frame, step_unsupported
from vkcompile._errors import Unsupported
from vkcompile._report import Report
