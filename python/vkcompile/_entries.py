"""Chooses what to compile in a program that does not say so itself."""

import ast
import types
from typing import Any

import vkcompile
from vkcompile import _backends, _engine


class _ModuleHook:
    """Sits where `Module.compile` would leave a compiled call, but for every module at once."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._calls: dict[type, Any] = {}
        self.is_compiling_own = False

    def __get__(self, module: Any, kind: type) -> Any:
        import torch

        if module is None or _engine.is_running() or torch.compiler.is_compiling():
            return None
        if self._name is not None:
            if all(self._name not in (base.__name__, base.__qualname__) for base in kind.__mro__):
                return None
            found.add(self._name)
        if kind not in self._calls:
            # With code of its own, a class does not count as a recompile of another.
            shared = torch.nn.Module._call_impl
            own = types.FunctionType(shared.__code__.replace(), shared.__globals__)
            vars(own)["__wrapped__"] = getattr(kind, "forward", None)  # names the arguments
            self.is_compiling_own = True
            try:
                self._calls[kind] = vkcompile.compile(own)
            finally:
                self.is_compiling_own = False
        return types.MethodType(self._calls[kind], module)


# The names given to `--entry` that have matched something.
found: set[str] = set()


def compile_modules(name: str | None) -> None:
    """Compiles the outermost calls of modules of the named class.

    With no name it takes any module, until the program compiles something itself.
    """
    import torch

    hook = _ModuleHook(name)
    torch.nn.Module._compiled_call_impl = hook  # type: ignore[assignment]

    def leave_it_to_the_program() -> None:
        if not hook.is_compiling_own:
            _backends.on_choice = None
            torch.nn.Module._compiled_call_impl = None
            _engine.shared_engine().clear_report()

    if name is None:
        _backends.on_choice = leave_it_to_the_program


def compile_function(value: Any, name: str) -> Any:
    if isinstance(value, staticmethod | classmethod):
        return type(value)(compile_function(value.__func__, name))
    if isinstance(value, type) or not callable(value):
        return value
    found.add(name)
    return vkcompile.compile(value)


class FunctionFinder(ast.NodeTransformer):
    """Follows each `def` or `from ... import` of a name with a statement that compiles it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._scope: list[str] = []

    def visit_ClassDef(self, node: ast.ClassDef | ast.FunctionDef) -> Any:
        self._scope.append(node.name)
        self.generic_visit(node)
        self._scope.pop()
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        return self._follow(self.visit_ClassDef(node), [node.name])

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        return self._follow(node, [alias.asname or alias.name for alias in node.names])

    def _follow(self, node: ast.stmt, bound: list[str]) -> list[ast.stmt]:
        *scope, variable = self._name.split(".")
        if variable not in bound or scope != self._scope[len(self._scope) - len(scope) :]:
            return [node]
        wrap = f"__import__({__name__!r}, fromlist=['_']).compile_function"
        [added] = ast.parse(f"{variable} = {wrap}({variable}, {self._name!r})").body
        for part in ast.walk(added):
            ast.copy_location(part, node)
        return [node, added]
