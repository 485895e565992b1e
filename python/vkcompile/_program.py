"""Runs a program file as `python` does."""

import ast
import builtins
import importlib.abc
import importlib.machinery
import os
import sys
import types
from collections.abc import Callable, Iterator, Sequence

from vkcompile import _engine


class _AfterImport(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != self._name:
            return None
        found = (each.find_spec(name, path) for each in sys.meta_path if each is not self)
        spec = next(filter(None, found), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_then_act(module: types.ModuleType) -> None:
                execute(module)
                sys.meta_path.remove(self)
                self._action()

            vars(spec.loader)["exec_module"] = execute_then_act
        return spec


def after_import(name: str, action: Callable[[], None]) -> None:
    """Leaves an import to the program, which may first set the variables that it reads."""
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _AfterImport(name, action))


def locate(program: str) -> str:
    """The file to run. Exits as `python` does if it cannot be read."""
    path = os.path.join(os.getcwd(), program)
    if os.path.isdir(path):
        path = os.path.join(path, "__main__.py")
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError as error:
        problem = f"[Errno {error.errno}] {error.strerror}"
        print(f"{sys.orig_argv[0]}: can't open file {path!r}: {problem}", file=sys.stderr)
        raise SystemExit(2) from None
    return path


def run(path: str, argv: list[str], rewrite: ast.NodeTransformer | None = None) -> None:
    """Runs the file as `__main__`. Let its exception reach the top level, where it is shown."""
    main = types.ModuleType("__main__")
    vars(main).update(
        __loader__=importlib.machinery.SourceFileLoader("__main__", path),
        __annotations__={},
        __builtins__=builtins,
        __file__=path,
        __cached__=None,
    )
    sys.modules["__main__"], sys.argv = main, argv
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    try:
        if rewrite is None:
            _engine.run_file(path, vars(main))
        else:
            with open(path, "rb") as file:
                tree = compile(file.read(), path, "exec", ast.PyCF_ONLY_AST)
            exec(compile(rewrite.visit(tree), path, "exec"), vars(main))
    except BaseException as error:
        _show_later(error)
        raise


def _show_later(error: BaseException) -> None:
    """Has the top level show the exception with the program's frames alone."""
    assert error.__traceback__ is not None
    own_frames, hook = error.__traceback__.tb_next, sys.excepthook

    def show(kind: type[BaseException], shown: BaseException, frames: object) -> None:
        sys.excepthook = hook
        if shown is error:
            shown.__traceback__ = own_frames
        if policy := sys.modules.get("vkcompile._policy"):
            for each in _linked(shown):
                policy.hide_frames(each)
        hook(kind, shown, shown.__traceback__)

    sys.excepthook = show


def _linked(first: BaseException) -> Iterator[BaseException]:
    seen: set[int] = set()
    pending: list[BaseException | None] = [first]
    while pending:
        error = pending.pop()
        if error is not None and id(error) not in seen:
            seen.add(id(error))
            yield error
            pending += [error.__cause__, error.__context__]
            if isinstance(error, BaseExceptionGroup):
                pending += error.exceptions
