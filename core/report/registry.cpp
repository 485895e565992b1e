#include "core/report/registry.h"

#include <format>

namespace vkc {

// In the order of BreakKind. `vkcompile doc --all > docs/breaks.md` rewrites the manual's page.
std::span<const BreakInfo> break_registry() {
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): long hints span lines
  static const std::vector<BreakInfo> kRegistry = {
      {.kind = BreakKind::BranchOnTensor,
       .name = "BranchOnTensor",
       .title = "Branch on a tensor's value",
       .category = Category::Fundamental,
       .gb_id = "GB0170",
       .explanation = "Python must know which way to go, and the answer is in a tensor that the "
                      "graph has not computed yet. The graph ends so that the value can be read.",
       .hints =
           {"Compute both sides and choose with torch.where(condition, a, b).",
            "To run only one side, use vkcompile.cond(condition, if_true, if_false, operands), or "
            "vkcompile.while_loop for a loop.",
            "If the branch only raises, write it as an assert, which is checked in the graph."},
       .example = "def f(x):\n"
                  "    if x.sum() > 0:\n"
                  "        return x.sin()\n"
                  "    return x.cos()\n",
       .fixed = "def f(x):\n"
                "    return torch.where(x.sum() > 0, x.sin(), x.cos())\n"},
      {.kind = BreakKind::TensorToPython,
       .name = "TensorToPython",
       .title = "Tensor read into Python",
       .category = Category::Fundamental,
       .gb_id = "GB0124",
       .explanation =
           "Python needs a tensor's data as a list or an array, or needs a number from item() for "
           "a branch, an index, a size or a key. The graph has to end and run first. A number that "
           "only goes into arithmetic, tensor ops, containers or text is no break.",
       .hints =
           {"Keep the value as a tensor: choose with torch.where or vkcompile.cond, and mask "
            "instead of slicing.",
            "To keep data for later, store the tensor, and call tolist() after the compiled call."},
       .example = "def f(x):\n"
                  "    count = (x > 0).sum().item()\n"
                  "    return x[:count].sum()\n",
       .fixed = "def f(x):\n"
                "    count = (x > 0).sum()\n"
                "    return (x * (torch.arange(len(x)) < count)).sum()\n"},
      {.kind = BreakKind::DataDependentShape,
       .name = "DataDependentShape",
       .title = "Shape that depends on data",
       .category = Category::NotYetSupported,
       .gb_id = "GB0036",
       .explanation = "A graph's memory is planned from its sizes, and the size of this result is "
                      "not known until the op has run.",
       .hints = {"Keep the shape and zero the rest: write torch.where(mask, x, 0), not x[mask].",
                 "If the op takes the size as an argument, such as num_classes or output_size, "
                 "pass it."},
       .example = "def f(x):\n"
                  "    return x[x > 0].sum()\n",
       .fixed = "def f(x):\n"
                "    return torch.where(x > 0, x, 0).sum()\n"},
      {.kind = BreakKind::UnknownTensorOp,
       .name = "UnknownTensorOp",
       .title = "Tensor op that cannot be captured",
       .category = Category::NotYetSupported,
       .gb_id = "GB0090",
       .explanation =
           "The op has no kernel, and it cannot run inside the graph as a host op either: it may "
           "have side effects, or its result cannot be predicted without running it.",
       .hints = {"Use an op that returns a new tensor or a view, such as x[:2] for x.resize_(2).",
                 "Otherwise call it before or after the compiled function."},
       .example = "def f(x):\n"
                  "    return (x + 1).resize_(2)\n",
       .fixed = "def f(x):\n"
                "    return (x + 1)[:2]\n"},
      {.kind = BreakKind::UnusualTensor,
       .name = "UnusualTensor",
       .title = "Tensor of an unusual kind",
       .category = Category::NotYetSupported,
       .gb_id = "GB0015",
       .explanation = "Graphs hold plain dense tensors of real numbers. PyTorch runs each op on a "
                      "subclass, or on a sparse, nested, complex or quantized tensor.",
       .hints = {"Convert it before the compiled call, with to_dense(), torch.view_as_real() or "
                 "as_subclass(torch.Tensor)."},
       .example = "weight = torch.eye(4).to_sparse()\n"
                  "\n"
                  "\n"
                  "def f(x):\n"
                  "    return weight @ x\n",
       .fixed = "weight = torch.eye(4).to_sparse().to_dense()\n"
                "\n"
                "\n"
                "def f(x):\n"
                "    return weight @ x\n"},
      {.kind = BreakKind::TorchModeActive,
       .name = "TorchModeActive",
       .title = "PyTorch mode in force",
       .category = Category::NotYetSupported,
       .explanation = "A function mode, a dispatch mode or a hook on saved tensors expects to see "
                      "every op, so PyTorch runs the ops one at a time.",
       .hints = {"End the `with` block before the tensor work. For `with torch.device(...)`, pass "
                 "device= to the ops that create tensors."},
       .example = "def f(x):\n"
                  "    with torch.device(\"cpu\"):\n"
                  "        return x + torch.ones(4)\n",
       .fixed = "def f(x):\n"
                "    return x + torch.ones(4, device=\"cpu\")\n"},
      {.kind = BreakKind::AutogradCall,
       .name = "AutogradCall",
       .title = "Call into autograd",
       .category = Category::NotYetSupported,
       .gb_id = "GB0123",
       .explanation =
           "PyTorch's autograd does this with work that no graph holds: it registers a hook, "
           "or differentiates through uncompiled code.",
       .hints =
           {"Register hooks before the compiled call, on its inputs, or after it, on its results.",
            "Compile the forward pass together with backward()."},
       .example = "weight = torch.ones(4, requires_grad=True)\n"
                  "\n"
                  "\n"
                  "def f(x):\n"
                  "    y = x * weight\n"
                  "    y.register_hook(print)\n"
                  "    return y\n",
       .fixed = "weight = torch.ones(4, requires_grad=True)\n"
                "\n"
                "\n"
                "def f(x):\n"
                "    return x * weight  # the caller registers the hook\n"},
      {.kind = BreakKind::OperationRaises,
       .name = "OperationRaises",
       .title = "Operation that raises or warns",
       .category = Category::NotYetSupported,
       .gb_id = "GB0088",
       .explanation = "This operation is about to fail or warn inside native code. CPython runs "
                      "it, so that the exception or warning is exactly the usual one.",
       .hints = {"Test for the condition with `if` instead of catching the exception.",
                 "If it is a warning, do what the warning asks."},
       .example = "def f(x):\n"
                  "    try:\n"
                  "        return x.view(3, -1)\n"
                  "    except RuntimeError:\n"
                  "        return x + 1\n",
       .fixed = "def f(x):\n"
                "    if x.numel() % 3 == 0:\n"
                "        return x.view(3, -1)\n"
                "    return x + 1\n"},
      {.kind = BreakKind::Requested,
       .name = "Requested",
       .title = "Break requested by the program",
       .category = Category::UserRequest,
       .gb_id = "GB0025",
       .explanation = "The program called graph_break(), which ends one graph and starts the next.",
       .hints = {"Remove the call to graph_break()."},
       .example = "def f(x):\n"
                  "    y = x.sin()\n"
                  "    vkcompile.graph_break()\n"
                  "    return y.cos()\n",
       .fixed = "def f(x):\n"
                "    return x.sin().cos()\n"},
      {.kind = BreakKind::OpaqueCall,
       .name = "OpaqueCall",
       .title = "Call that cannot be traced",
       .category = Category::NotYetSupported,
       .gb_id = "GB0007",
       .explanation = "The function is native code, or part of a library that is not traced. It "
                      "could read or change anything, so CPython calls it between two graphs.",
       .hints = {"Call it before the compiled function and pass in the result.",
                 "If its result never changes, wrap it in a function marked "
                 "@vkcompile.assume_constant_result."},
       .example = "import os\n"
                  "\n"
                  "\n"
                  "def f(x):\n"
                  "    return x * os.getpid()\n",
       .fixed = "import os\n"
                "\n"
                "process = os.getpid()\n"
                "\n"
                "\n"
                "def f(x):\n"
                "    return x * process\n"},
      {.kind = BreakKind::InputOutput,
       .name = "InputOutput",
       .title = "Input or output",
       .category = Category::Fundamental,
       .gb_id = "GB0059",
       .explanation = "This acts outside the program, so the work that comes before it runs first. "
                      "print(), logging and warnings.warn() wait for the graph instead, unless a "
                      "stream, handler, filter or argument could run the program's own code.",
       .hints = {"Use print() or logging, with a file, a standard stream or a standard handler, "
                 "and give it numbers, strings, tensors or an f-string.",
                 "Otherwise return the values, and write them after the compiled call.",
                 "To drop it from compiled runs, put it under `if not vkcompile.is_compiling():`."},
       .example = "import sys\n"
                  "\n"
                  "\n"
                  "def f(x):\n"
                  "    sys.stdout.write(f\"sum: {x.sum()}\\n\")\n"
                  "    return x + 1\n",
       .fixed = "def f(x):\n"
                "    print(f\"sum: {x.sum()}\")\n"
                "    return x + 1\n"},
      {.kind = BreakKind::OpaqueIterator,
       .name = "OpaqueIterator",
       .title = "Iterator that cannot be traced",
       .category = Category::NotYetSupported,
       .gb_id = "GB0160",
       .explanation =
           "The iterator keeps its position where the tracer cannot see it, so CPython takes each "
           "step. Files, data loaders and generators started outside compiled code are like this.",
       .hints =
           {"Call next() or list() on it before the compiled function, and pass in the items."},
       .example = "scales = (n for n in range(100))\n"
                  "\n"
                  "\n"
                  "def f(x):\n"
                  "    return x * next(scales)\n",
       .fixed = "scales = list(n for n in range(100))\n"
                "\n"
                "\n"
                "def f(x):\n"
                "    return x * scales[0]\n"},
      {.kind = BreakKind::OpaqueObject,
       .name = "OpaqueObject",
       .title = "Object that cannot be traced",
       .category = Category::NotYetSupported,
       .gb_id = "GB0156",
       .explanation = "The object's type is written in C, and the tracer has no model of this "
                      "operation on it.",
       .hints = {"Copy what you need into numbers, lists or tensors before the compiled call."},
       .example = "import datetime\n"
                  "\n"
                  "day = datetime.date(2000, 1, 2)\n"
                  "\n"
                  "\n"
                  "def f(x):\n"
                  "    return x * day.month\n",
       .fixed = "import datetime\n"
                "\n"
                "month = datetime.date(2000, 1, 2).month\n"
                "\n"
                "\n"
                "def f(x):\n"
                "    return x * month\n"},
      {.kind = BreakKind::FrameInspection,
       .name = "FrameInspection",
       .title = "Frame inspection",
       .category = Category::NotYetSupported,
       .explanation = "locals(), eval(), sys._getframe() and the like can reach any variable, so "
                      "every tensor has to be real at this point.",
       .hints = {"Name the variables that you need: write {\"y\": y}, not locals(), and the "
                 "expression itself, not eval()."},
       .example = "def f(x):\n"
                  "    return eval(\"x + 1\")\n",
       .fixed = "def f(x):\n"
                "    return x + 1\n"},
      {.kind = BreakKind::ClassDefinition,
       .name = "ClassDefinition",
       .title = "Class definition",
       .category = Category::NotYetSupported,
       .gb_id = "GB0075",
       .explanation = "CPython builds a class, and each call makes a different one.",
       .hints = {"Move the class, dataclass or namedtuple to the top level of the file."},
       .example = "def f(x):\n"
                  "    class Settings:\n"
                  "        scale = 2\n"
                  "\n"
                  "    return x * Settings.scale\n",
       .fixed = "class Settings:\n"
                "    scale = 2\n"
                "\n"
                "\n"
                "def f(x):\n"
                "    return x * Settings.scale\n"},
      {.kind = BreakKind::Import,
       .name = "Import",
       .title = "First import of a module",
       .category = Category::Fundamental,
       .explanation = "The module is not loaded yet, and loading it runs its code. Later imports "
                      "of it are no break.",
       .hints = {"Move the import to the top of the file."},
       .example = "def f(x):\n"
                  "    import colorsys\n"
                  "\n"
                  "    return x * colorsys.ONE_THIRD\n",
       .fixed = "import colorsys\n"
                "\n"
                "\n"
                "def f(x):\n"
                "    return x * colorsys.ONE_THIRD\n"},
      {.kind = BreakKind::TooDeep,
       .name = "TooDeep",
       .title = "Calls nested too deeply",
       .category = Category::Fundamental,
       .explanation = "The calls are about to pass Python's recursion limit. CPython makes this "
                      "one, with no capture, so that RecursionError is the usual one.",
       .hints =
           {"Turn the recursion into a loop, or raise the limit with sys.setrecursionlimit()."},
       .example = "def halve(x, times):\n"
                  "    return x if times == 0 else halve(x, times - 1) / 2\n"
                  "\n"
                  "\n"
                  "def f(x):\n"
                  "    try:\n"
                  "        return halve(x, 10**6)\n"
                  "    except RecursionError:\n"
                  "        return x * 0\n",
       .fixed = "def f(x):\n"
                "    for _ in range(10):\n"
                "        x = x / 2\n"
                "    return x\n"},
      {.kind = BreakKind::Disabled,
       .name = "Disabled",
       .title = "Disabled function",
       .category = Category::UserRequest,
       .gb_id = "GB0098",
       .explanation = "The function is marked with disable(), so it and everything that it calls "
                      "run with no capture.",
       .hints = {"Remove disable(). A break inside the function costs only the one operation, not "
                 "the rest of it."},
       .example = "@vkcompile.disable\n"
                  "def helper(x):\n"
                  "    return x.sin()\n"
                  "\n"
                  "\n"
                  "def f(x):\n"
                  "    return helper(x + 1)\n",
       .fixed = "def helper(x):\n"
                "    return x.sin()\n"
                "\n"
                "\n"
                "def f(x):\n"
                "    return helper(x + 1)\n"},
      {.kind = BreakKind::Coroutine,
       .name = "Coroutine",
       .title = "Async function",
       .category = Category::NotYetSupported,
       .explanation =
           "An `async def` function is driven by an event loop, and runs with no capture.",
       .hints = {"Move the tensor work into a plain function, compile that, and call it from the "
                 "async one."},
       .example = "import asyncio\n"
                  "\n"
                  "\n"
                  "async def work(x):\n"
                  "    return x.sin()\n"
                  "\n"
                  "\n"
                  "def f(x):\n"
                  "    return asyncio.run(work(x))\n",
       .fixed = "def work(x):\n"
                "    return x.sin()\n"
                "\n"
                "\n"
                "def f(x):\n"
                "    return work(x)\n"},
      {.kind = BreakKind::StepUnsupported,
       .name = "StepUnsupported",
       .title = "Rest of a function not compiled",
       .category = Category::UserRequest,
       .gb_id = "GB4636",
       .explanation =
           "The program called step_unsupported(). What came before is compiled, the rest of this "
           "one function runs with no capture, and capture resumes in its caller.",
       .hints = {"Remove the call to step_unsupported(), or use graph_break() to go on capturing."},
       .example = "def f(x):\n"
                  "    y = x.sin()\n"
                  "    vkcompile.step_unsupported()\n"
                  "    return y.cos()\n",
       .fixed = "def f(x):\n"
                "    return x.sin().cos()\n"},
      {.kind = BreakKind::SkipFrame,
       .name = "SkipFrame",
       .title = "Function skipped",
       .category = Category::UserRequest,
       .gb_id = "GB4297",
       .explanation =
           "The program used skip_frame() or disable(recursive=False). This function's own ops run "
           "with no capture. Your functions and modules that it calls are still compiled.",
       .hints = {"Remove the call to skip_frame(), or the disable() decorator."},
       .example = "def f(x):\n"
                  "    vkcompile.skip_frame()\n"
                  "    return x.sin()\n",
       .fixed = "def f(x):\n"
                "    return x.sin()\n"},
      {.kind = BreakKind::EngineBug,
       .name = "EngineBug",
       .title = "Internal error",
       .category = Category::EngineBug,
       .explanation = "The tracer failed, which is a fault in vkcompile. The rest of this function "
                      "ran with no capture, so the result is still right.",
       .hints = {"Move the line into a function marked @vkcompile.disable, so that the rest is "
                 "captured.",
                 "Please report it, with the output of `vkcompile explain --verbose`."},
       .example = "def f(x):\n"
                  "    vkcompile.simulate_engine_bug()\n"
                  "    return x.sin()\n",
       .fixed = "def f(x):\n"
                "    return x.sin()\n"},
  };
  // NOLINTEND(bugprone-suspicious-missing-comma)
  return kRegistry;
}

const BreakInfo& info(BreakKind kind) { return break_registry()[static_cast<size_t>(kind) - 1]; }

std::string id(BreakKind kind) { return std::format("VK{:04}", static_cast<int>(kind)); }

std::string_view name(Category category) {
  switch (category) {
    case Category::Fundamental: return "fundamental";
    case Category::NotYetSupported: return "not yet supported";
    case Category::UserRequest: return "user's request";
    default: return "engine bug";
  }
}

std::string to_markdown(const BreakInfo& entry) {
  std::string text =
      std::format("## {}: {}\n\nCategory: {}.", id(entry.kind), entry.title, name(entry.category));
  if (!entry.gb_id.empty()) text += std::format(" In TorchDynamo: {}.", entry.gb_id);
  text += std::format("\n\n{}\n\n", entry.explanation);
  for (const std::string_view hint : entry.hints) text += std::format("- {}\n", hint);
  return text +
         std::format("\nThis breaks:\n\n```python\n{}```\n\nThis does not:\n\n```python\n{}```\n",
                     entry.example, entry.fixed);
}

}  // namespace vkc
