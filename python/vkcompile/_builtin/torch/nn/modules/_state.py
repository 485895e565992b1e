"""The part of a module that saves and loads its state."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...utils.hooks import RemovableHandle, add_hook
from ..parameter import Parameter
from ._members import Members

_EXTRA = "_extra_state"


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"


def _by_first_name(state: Mapping[str, Any], prefix: str) -> dict[str, dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = {}
    for key, value in state.items():
        name, dot, _ = key.removeprefix(prefix).partition(".")
        if dot and key.startswith(prefix):
            groups.setdefault(name, {})[key] = value
    return groups


class Stateful(Members):
    _version = 1
    _state_hooks: dict[str, dict[int, Any]]

    def _add_state_hook(self, moment: str, hook: Any) -> RemovableHandle:
        return add_hook(self._state_hooks.setdefault(moment, {}), hook)

    def _run_state_hooks(self, moment: str, *args: Any) -> None:
        for hook in list(self._state_hooks.get(moment, {}).values()):
            hook(self, *args)

    def register_state_dict_pre_hook(self, hook: Any) -> RemovableHandle:
        return self._add_state_hook("saving", hook)

    def register_state_dict_post_hook(self, hook: Any) -> RemovableHandle:
        return self._add_state_hook("saved", hook)

    def register_load_state_dict_pre_hook(self, hook: Any) -> RemovableHandle:
        return self._add_state_hook("loading", hook)

    def register_load_state_dict_post_hook(self, hook: Any) -> RemovableHandle:
        return self._add_state_hook("loaded", hook)

    def _saved_tensors(self) -> dict[str, Tensor]:
        return {
            name: tensor
            for name, tensor in (self._parameters | self._buffers).items()
            if tensor is not None and name not in self._non_persistent_buffers_set
        }

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._saved_tensors().items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if hasattr(type(self), "get_extra_state"):
            destination[prefix + _EXTRA] = self.get_extra_state()

    def state_dict(
        self, *, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> Any:
        if destination is None:
            destination = OrderedDict()
            vars(destination)["_metadata"] = OrderedDict()
        metadata = {"version": self._version}
        getattr(destination, "_metadata", {})[prefix[:-1]] = metadata
        self._run_state_hooks("saving", prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                inner = f"{prefix}{name}."
                child.state_dict(destination=destination, prefix=inner, keep_vars=keep_vars)
        self._run_state_hooks("saved", destination, prefix, metadata)
        return destination

    def _load_tensor(self, name: str, own: Tensor, given: Any, assign: bool) -> str | None:
        """What is wrong with `given`, if it cannot be loaded."""
        if not isinstance(given, Tensor):
            return f"wrong type for {{}}: expected a tensor, got {type(given).__name__}."
        if own.dim() == 0 and given.shape == (1,):
            given = given[0]
        if given.shape != own.shape:
            return f"size mismatch for {{}}: it has {given.shape}, the model has {own.shape}."
        if not assign:
            with torch.no_grad():
                own.copy_(given)
        elif isinstance(own, Parameter):
            given = given if isinstance(given, Parameter) else Parameter(given, False)
            setattr(self, name, given.requires_grad_(own.requires_grad))
        else:
            setattr(self, name, given)
        return None

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        findings = missing_keys, unexpected_keys, error_msgs
        self._run_state_hooks("loading", state_dict, prefix, local_metadata, strict, *findings)
        tensors = self._saved_tensors()
        assign = local_metadata.get("assign_to_params_buffers", False)
        expected = [*tensors, _EXTRA] if hasattr(type(self), "set_extra_state") else tensors
        for name in expected:
            key = prefix + name
            if key not in state_dict:
                missing_keys.extend([key] if strict else [])
            elif name not in tensors:
                self.set_extra_state(state_dict[key])
            elif fault := self._load_tensor(name, tensors[name], state_dict[key], assign):
                error_msgs.append(fault.format(key))
        for key in state_dict if strict else ():
            name, dot, _ = key.removeprefix(prefix).partition(".")
            if key.startswith(prefix) and name not in (self._modules if dot else expected):
                unexpected_keys.append(key)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"a state dict must be a mapping, not {type(state_dict).__name__}")
        keys, errors = _IncompatibleKeys([], []), list[str]()

        def load(module: Any, state: dict[str, Any], prefix: str) -> None:
            metadata = dict(getattr(state_dict, "_metadata", {}).get(prefix[:-1], {}))
            if assign:
                metadata["assign_to_params_buffers"] = True
            module._load_from_state_dict(state, prefix, metadata, True, *keys, errors)
            groups = _by_first_name(state, prefix)
            for name, child in module._modules.items():
                if child is not None:
                    load(child, groups.get(name, {}), f"{prefix}{name}.")
            module._run_state_hooks("loaded", keys)

        load(self, dict(state_dict), "")
        for kind, names in (("Unexpected", keys[1]), ("Missing", keys[0])):
            if strict and names:
                quoted = ", ".join(f'"{name}"' for name in names)
                errors.insert(0, f"{kind} key(s) in state_dict: {quoted}.")
        if errors:
            heading = f"Error(s) in loading state_dict for {type(self).__name__}:"
            raise RuntimeError("\n\t".join([heading, *errors]))
        return keys
