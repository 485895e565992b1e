"""What optimizers share: parameter groups, state, and saving both."""

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._subset import missing
from ..nn.modules.module import clear_gradients

# A default that every parameter group has to replace.
required = ...


def _fitted(value: Any, parameter: Tensor) -> Any:
    """Saved state, in the dtype of the parameter that it is for."""
    if isinstance(value, Tensor):
        return value.to(parameter.dtype) if parameter.is_floating_point() else value
    if isinstance(value, dict):
        return {key: x if key == "step" else _fitted(x, parameter) for key, x in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_fitted(item, parameter) for item in value)
    return value


class Optimizer:
    def __init__(self, params: Any, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or of dicts, not one tensor")
        self.defaults = defaults
        self.state: defaultdict[Any, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        given = list(params)
        if not given:
            raise ValueError("optimizer got an empty parameter list")
        self._taken: set[Tensor] = set()  # spares a walk over all groups for each new one
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)
        del self._taken

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, not {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("parameters must come in a fixed order, and a set has none")
        given = [given] if isinstance(given, Tensor) else list(given)
        tensors = [each[1] if isinstance(each, tuple) else each for each in given]
        names = [each[0] for each in given if isinstance(each, tuple)]
        if len(names) not in (0, len(tensors)):
            raise ValueError("either all parameters have names, or none")
        taken = vars(self).get("_taken")
        if taken is None:
            taken = {tensor for group in self.param_groups for tensor in group["params"]}
        for tensor in tensors:
            if not isinstance(tensor, Tensor):
                raise TypeError(f"only tensors can be optimized, not {type(tensor).__name__}")
            if not tensor.is_leaf and not tensor.retains_grad:
                raise ValueError("can't optimize a non-leaf Tensor")
            if tensor in taken:
                raise ValueError("some parameters appear in more than one parameter group")
        param_group.update({"params": tensors} | ({"param_names": names} if names else {}))
        for name, default in self.defaults.items():
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"a parameter group has no value for '{name}'")
        self.param_groups.append(param_group)
        taken.update(tensors)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no step() method")

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            clear_gradients(group["params"], set_to_none)

    def state_dict(self) -> dict[str, Any]:
        numbers: dict[Any, int] = {}
        groups = []
        for group in self.param_groups:
            places = [numbers.setdefault(tensor, len(numbers)) for tensor in group["params"]]
            groups.append(
                {key: group[key] for key in group if key != "params"} | {"params": places}
            )
        state = {numbers.get(key, key): value for key, value in self.state.items()}
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        groups = copy.deepcopy(state_dict["param_groups"])
        saved, own = ([len(g["params"]) for g in each] for each in (groups, self.param_groups))
        if saved != own:
            raise ValueError(f"the saved groups hold {saved} parameters, the optimizer's {own}")
        tensors: dict[Any, Tensor] = {}
        for group, current in zip(groups, self.param_groups, strict=True):
            tensors.update(zip(group["params"], current["params"], strict=True))
            group["params"] = current["params"]
            for name in (*self.defaults, "param_names"):
                if name in current:
                    group.setdefault(name, current[name])
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            state[tensors.get(key, key)] = _fitted(value, tensors[key]) if key in tensors else value
        self.state, self.param_groups = state, groups

    def __getattr__(self, name: str) -> Any:
        if name.startswith("register_") and name.endswith("_hook"):
            raise missing(f"torch.optim.Optimizer.{name}")
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for index, group in enumerate(self.param_groups):
            lines += [""] * (index > 0) + [f"Parameter Group {index}"]
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])
