"""The part of a module that holds parameters, buffers and submodules, and walks over them."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from ..._subset import missing
from ..parameter import Buffer, Parameter

_TABLES = ("_parameters", "_buffers", "_modules")
_ONLY_IN_PYTORCH = ("ipu", "mtia", "register_backward_hook", "share_memory", "to_empty", "xpu")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Members:
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]

    def _register(self, table: str, kind: type, name: str, value: Any) -> None:
        if table not in self.__dict__:
            raise AttributeError(f"cannot assign '{name}' before Module.__init__() is called")
        if not isinstance(name, str):
            raise TypeError(f"a member's name must be a string, not {type(name).__name__}")
        if value is not None and not isinstance(value, kind):
            expected = "Module" if kind is Members else kind.__name__
            raise TypeError(f"'{name}' must be a {expected} or None, not {type(value).__name__}")
        if not name or "." in name:
            raise KeyError(f"a member's name cannot be empty or contain '.', as {name!r} does")
        if name not in self.__dict__[table] and hasattr(self, name):
            raise KeyError(f"attribute '{name}' already exists")
        self.__dict__[table][name] = value

    def register_parameter(self, name: str, param: Any) -> None:
        self._register("_parameters", Parameter, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        self._register("_buffers", Tensor, name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Any) -> None:
        self._register("_modules", Members, name, module)

    register_module = add_module

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        for table in _TABLES:
            if table in state and name in state[table]:
                return state[table][name]
        if name in _ONLY_IN_PYTORCH:
            raise missing(f"torch.nn.Module.{name}")
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        state = self.__dict__
        if isinstance(value, Parameter):
            self._forget(name, "_parameters")
            self.register_parameter(name, value)
        elif name in state.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, Members):
            self._forget(name, "_modules")
            self._modules[name] = value
        elif name in state.get("_modules", ()):
            self.add_module(name, value)
        elif isinstance(value, Buffer):
            self.register_buffer(name, value, value.persistent)  # type: ignore[attr-defined]
        elif name in state.get("_buffers", ()):
            self._register("_buffers", Tensor, name, value)
        else:
            object.__setattr__(self, name, value)

    def _forget(self, name: str, but_in: str | None = None) -> None:
        state = self.__dict__
        if "_modules" not in state:
            raise AttributeError(f"cannot assign '{name}' before Module.__init__() is called")
        for table in [state, *[state[each] for each in _TABLES if each != but_in]]:
            table.pop(name, None)
        self._non_persistent_buffers_set.discard(name)

    def __delattr__(self, name: str) -> None:
        if any(name in self.__dict__.get(table, ()) for table in _TABLES):
            self._forget(name)
        else:
            object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        names = {*object.__dir__(self), *self._parameters, *self._buffers, *self._modules}
        return [name for name in names if not name[0].isdigit()]

    def _follow(self, path: str, kind: type) -> Any:
        found: Any = self
        for step in path.split("."):
            if not isinstance(found, Members):
                raise AttributeError(f"'{path}' goes through something that is not a module")
            found = getattr(found, step)
        if not isinstance(found, kind):
            raise AttributeError(f"'{path}' is of another kind: {type(found).__name__}")
        return found

    def get_submodule(self, target: str) -> Any:
        return self._follow(target, Members) if target else self

    def get_parameter(self, target: str) -> Any:
        return self._follow(target, Parameter)

    def get_buffer(self, target: str) -> Any:
        path, _, name = target.rpartition(".")
        buffers = self.get_submodule(path)._buffers
        if name not in buffers:
            raise AttributeError(f"'{target}' is not a buffer")
        return buffers[name]

    def set_submodule(self, target: str, module: Any, strict: bool = False) -> None:
        if not target or not isinstance(module, Members):
            raise ValueError("set_submodule() needs a name and a module")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def named_children(self) -> Iterator[tuple[str, Any]]:
        seen = set()
        for name, child in self._modules.items():
            if child is not None and child not in seen:
                seen.add(child)
                yield name, child

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def _named_tensors(
        self, table: str, prefix: str, recurse: bool, once: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, owner in self.named_modules(None, prefix, once) if recurse else [(prefix, self)]:
            for name, tensor in owner.__dict__[table].items():
                if tensor is not None and not (once and tensor in seen):
                    seen.add(tensor)
                    yield _joined(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

    def children(self) -> Iterator[Any]:
        return (child for _, child in self.named_children())

    def modules(self, remove_duplicate: bool = True) -> Iterator[Any]:
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def parameters(self, recurse: bool = True) -> Iterator[Any]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Any]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))
