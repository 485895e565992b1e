"""The handle that takes a hook away again."""

from typing import Any, Self


class RemovableHandle:
    next_id = 0

    def __init__(self, *tables: dict[int, Any]) -> None:
        self._tables, self.id = tables, RemovableHandle.next_id
        RemovableHandle.next_id += 1

    def remove(self) -> None:
        for table in self._tables:
            table.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def add_hook(
    hooks: dict[int, Any], hook: Any, prepend: bool = False, *marks: dict[int, Any]
) -> RemovableHandle:
    """Each of `marks` is a table that says which hooks have some option."""
    handle = RemovableHandle(hooks, *marks)
    while handle.id in hooks:  # it was unpickled from another process
        handle = RemovableHandle(hooks, *marks)
    later = list(hooks) if prepend else []
    hooks[handle.id] = hook
    for key in later:
        hooks[key] = hooks.pop(key)
    for table in marks:
        table[handle.id] = True
    return handle
