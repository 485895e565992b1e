#pragma once

#include <cstdint>

namespace vkc {

// Why a graph had to end. The number is the stable part of the id: 1 is VK0001.
enum class BreakKind : uint8_t {
  BranchOnTensor = 1,  // bool(tensor)
  TensorToPython,      // item, tolist, int, float, numpy, formatting
  DataDependentShape,  // nonzero, a boolean mask, unique
  UnknownTensorOp,     // not in the table, and not known to be pure
  UnusualTensor,       // a subclass, another device, sparse, complex, a vmap wrapper
  TorchModeActive,     // a function mode, a dispatch mode, a transform
  AutogradCall,        // backward, hooks, requires_grad_, a custom Function
  OperationRaises,     // CPython runs it, so that the exception is its own
  Requested,           // graph_break()
  OpaqueCall,          // a function with no bytecode or model
  InputOutput,         // print, logging, warnings, files
  OpaqueIterator,
  OpaqueObject,
  FrameInspection,  // locals, eval, sys._getframe
  ClassDefinition,
  Import,
  TooDeep,
  Disabled,
  Coroutine,
  StepUnsupported,
  SkipFrame,
  EngineBug,
};

}  // namespace vkc
