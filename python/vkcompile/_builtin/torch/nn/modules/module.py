"""`Module`: calls and their hooks, modes, conversions and text."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor

from ..._subset import module_getattr
from ...utils.hooks import RemovableHandle, add_hook
from ._backward_hooks import BackwardHooks
from ._state import Stateful

__getattr__ = module_getattr(__name__)

_TABLES = """_parameters _buffers _modules _state_hooks _forward_pre_hooks _forward_hooks
    _backward_pre_hooks _backward_hooks _hooks_with_kwargs _hooks_always_called""".split()


def indented(text: str) -> str:
    return text.replace("\n", "\n  ")


class Module(Stateful):
    training: bool
    _compiled_call_impl: Any = None

    def __init__(self) -> None:
        state = self.__dict__
        state["training"], state["_non_persistent_buffers_set"] = True, set()
        for table in _TABLES:
            state[table] = {}

    def _lacks_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"Module [{type(self).__name__}] has no forward() method")

    forward: Callable[..., Any] = _lacks_forward

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        compiled = self._compiled_call_impl
        return self._call_impl(*args, **kwargs) if compiled is None else compiled(*args, **kwargs)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        watches_backward = self._backward_hooks or self._backward_pre_hooks
        if not (self._forward_pre_hooks or self._forward_hooks or watches_backward):
            return self.forward(*args, **kwargs)
        result, done = None, []
        try:
            for key, hook in list(self._forward_pre_hooks.items()):
                args, kwargs = self._run_pre_hook(key, hook, args, kwargs)
            watcher = BackwardHooks(self, args) if watches_backward else None
            args = args if watcher is None else watcher.watch_inputs(args)
            result = self.forward(*args, **kwargs)
            for key, hook in list(self._forward_hooks.items()):
                done.append(key)
                result = self._run_hook(key, hook, args, kwargs, result)
        except Exception as error:
            for key, hook in list(self._forward_hooks.items()):
                if key in self._hooks_always_called and key not in done:
                    try:
                        result = self._run_hook(key, hook, args, kwargs, result)
                    except Exception as second:
                        error.add_note(f"A forward hook then raised {second!r}")
            raise
        return result if watcher is None else watcher.watch_result(result)

    def _run_pre_hook(self, key: int, hook: Any, args: Any, kwargs: Any) -> Any:
        takes_kwargs = key in self._hooks_with_kwargs
        changed = hook(self, args, kwargs) if takes_kwargs else hook(self, args)
        if changed is None:
            return args, kwargs
        if not takes_kwargs:
            return changed if isinstance(changed, tuple) else (changed,), kwargs
        if not isinstance(changed, tuple) or len(changed) != 2:
            raise RuntimeError("a pre-hook with kwargs must return None or (args, kwargs)")
        return changed

    def _run_hook(self, key: int, hook: Any, args: Any, kwargs: Any, result: Any) -> Any:
        given = (args, kwargs) if key in self._hooks_with_kwargs else (args,)
        changed = hook(self, *given, result)
        return result if changed is None else changed

    def register_forward_pre_hook(
        self, hook: Any, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        marks = [self._hooks_with_kwargs] if with_kwargs else []
        return add_hook(self._forward_pre_hooks, hook, prepend, *marks)

    def register_forward_hook(
        self,
        hook: Any,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        marks = [self._hooks_with_kwargs] if with_kwargs else []
        marks += [self._hooks_always_called] if always_call else []
        return add_hook(self._forward_hooks, hook, prepend, *marks)

    def register_full_backward_pre_hook(self, hook: Any, prepend: bool = False) -> RemovableHandle:
        return add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Any, prepend: bool = False) -> RemovableHandle:
        return add_hook(self._backward_hooks, hook, prepend)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        self._compiled_call_impl = torch.compile(self._call_impl, *args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_compiled_call_impl"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise ValueError(f"the training mode must be a bool, not {type(mode).__name__}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def apply(self, fn: Callable[[Any], object]) -> Self:
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self.parameters(), set_to_none)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for child in self.children() if recurse else ():
            child._apply(fn)
        with torch.no_grad():
            for parameter in self.parameters(recurse=False):
                for tensor in (parameter, parameter.grad):
                    if tensor is not None and (converted := fn(tensor)) is not tensor:
                        tensor.data = converted
        for name, buffer in self._buffers.items():
            self._buffers[name] = None if buffer is None else fn(buffer)
        return self

    def to(self, *args: Any, device: Any = None, dtype: Any = None, **options: Any) -> Self:
        for arg in [*args, options.pop("tensor", None)]:
            if isinstance(arg, Tensor):
                device, dtype = arg.device, arg.dtype
            elif isinstance(arg, torch.dtype):
                dtype = arg
            elif arg is not None and not isinstance(arg, bool):
                device = arg
        if dtype is not None and not dtype.is_floating_point:
            raise TypeError(f"Module.to() takes only floating-point dtypes, not {dtype}")
        for_images = options.copy()
        options.pop("memory_format", None)

        def convert(tensor: Tensor) -> Tensor:
            wanted = dtype if tensor.is_floating_point() else None
            more = for_images if tensor.dim() in (4, 5) else options
            return tensor.to(device=device, dtype=wanted, **more)

        return self._apply(convert)

    def cpu(self) -> Self:
        return self._apply(lambda tensor: tensor.cpu())

    def cuda(self, device: Any = None) -> Self:
        return self._apply(lambda tensor: tensor.cuda(device))

    def type(self, dst_type: Any) -> Self:
        return self._apply(lambda tensor: tensor.type(dst_type))

    def float(self) -> Self:
        return self.to(torch.float32)

    def double(self) -> Self:
        return self.to(torch.float64)

    def half(self) -> Self:
        return self.to(torch.float16)

    def bfloat16(self) -> Self:
        return self.to(torch.bfloat16)

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        return ""

    def _child_lines(self) -> list[str]:
        return [f"({name}): {indented(repr(child))}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        extra, children = self.extra_repr(), self._child_lines()
        if not children and "\n" not in extra:
            return f"{self._get_name()}({extra})"
        lines = [indented(extra), *children] if extra else children
        return "\n  ".join([f"{self._get_name()}(", *lines]) + "\n)"


def clear_gradients(parameters: Any, set_to_none: bool) -> None:
    for parameter in parameters:
        gradient = parameter.grad
        if gradient is not None and set_to_none:
            parameter.grad = None
        elif gradient is not None:
            (gradient.detach_() if gradient.requires_grad else gradient).zero_()
