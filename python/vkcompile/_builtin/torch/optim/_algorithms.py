"""The update rules.

`foreach`, `fused` and `capturable` choose among PyTorch's kernels. Here they are only kept, so that
state dicts carry over.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._subset import unsupported
from .optimizer import Optimizer

type Table = dict[str, Any]


class _Elementwise(Optimizer):
    def __init__(self, params: Any, **defaults: Any) -> None:
        for name in ("lr", "momentum", "weight_decay", "eps", "alpha"):
            if not defaults.get(name, 0) >= 0:
                raise ValueError(f"{name} must be 0 or more, not {defaults[name]}")
        if defaults["differentiable"]:
            raise unsupported("an optimizer with differentiable=True")
        super().__init__(params, defaults)

    def _update(self, weight: Tensor, gradient: Tensor, group: Table) -> None:
        raise NotImplementedError

    def _counted_state(self, weight: Tensor, names: list[str]) -> Table:
        """The state, with one more step on its count. Each name is a tensor that starts at zero."""
        state: Table = self.state[weight]
        if not state:
            state["step"] = torch.zeros((), dtype=torch.float32)
            state.update({name: torch.zeros_like(weight) for name in names})
        state["step"] += 1
        return state

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"]:
                    if weight.grad is not None:
                        self._update(weight, _decayed_gradient(weight, group), group)
        return loss


def _decayed_gradient(weight: Any, group: Table) -> Any:
    gradient, decay = -weight.grad if group["maximize"] else weight.grad, group["weight_decay"]
    if decay and group.get("decoupled_weight_decay"):
        weight.mul_(1 - group["lr"] * decay)
    elif decay:
        gradient = gradient.add(weight, alpha=decay)
    return gradient


def _filled_share(beta: float, step: Tensor, weight: Tensor) -> Any:
    """`1 - beta**step`. The count stays a tensor, since reading it would wait for the device."""
    count = step.double() if weight.dtype is torch.float64 else step
    return -(count * math.log(beta)).expm1() if beta else 1


class SGD(_Elementwise):
    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("Nesterov momentum needs a momentum, and no dampening")
        rule = dict(momentum=momentum, dampening=dampening, weight_decay=weight_decay)
        kernels = dict(foreach=foreach, differentiable=differentiable, fused=fused)
        super().__init__(params, lr=lr, **rule, nesterov=nesterov, maximize=maximize, **kernels)

    def _update(self, weight: Tensor, gradient: Tensor, group: Table) -> None:
        momentum = group["momentum"]
        if momentum:
            velocity = self.state[weight].get("momentum_buffer")
            if velocity is None:
                velocity = self.state[weight]["momentum_buffer"] = gradient.clone()
            else:
                velocity.mul_(momentum).add_(gradient, alpha=1 - group["dampening"])
            gradient = gradient.add(velocity, alpha=momentum) if group["nesterov"] else velocity
        weight.sub_(gradient * group["lr"])


class Adam(_Elementwise):
    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers from 0 to below 1, not {betas}")
        super().__init__(
            params,
            **dict(lr=lr, betas=tuple(betas), eps=eps, weight_decay=weight_decay, amsgrad=amsgrad),
            **dict(maximize=maximize, foreach=foreach, capturable=capturable),
            **dict(differentiable=differentiable, fused=fused),
            decoupled_weight_decay=decoupled_weight_decay,
        )

    def _update(self, weight: Tensor, gradient: Tensor, group: Table) -> None:
        beta1, beta2 = group["betas"]
        peak = ["max_exp_avg_sq"] if group["amsgrad"] else []
        state = self._counted_state(weight, ["exp_avg", "exp_avg_sq", *peak])
        mean = state["exp_avg"].lerp_(gradient, 1 - beta1)
        square = state["exp_avg_sq"].mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        if peak:
            square = state["max_exp_avg_sq"].clamp_min_(square)
        first, second = (_filled_share(beta, state["step"], weight) for beta in (beta1, beta2))
        weight.sub_(mean / (((square / second).sqrt() + group["eps"]) * first) * group["lr"])


class AdamW(Adam):
    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        rule = lr, betas, eps, weight_decay, amsgrad
        super().__init__(params, *rule, decoupled_weight_decay=True, **options)

    def load_state_dict(self, state_dict: Table) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True  # the state may be Adam's


class RMSprop(_Elementwise):
    def __init__(
        self,
        params: Any,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params,
            **dict(lr=lr, momentum=momentum, alpha=alpha, eps=eps, centered=centered),
            **dict(weight_decay=weight_decay, capturable=capturable, foreach=foreach),
            **dict(maximize=maximize, differentiable=differentiable),
        )

    def _update(self, weight: Tensor, gradient: Tensor, group: Table) -> None:
        alpha, momentum = group["alpha"], group["momentum"]
        names = ["square_avg", "momentum_buffer"] if momentum else ["square_avg"]
        state = self._counted_state(weight, [*names, "grad_avg"] if group["centered"] else names)
        square = state["square_avg"].mul_(alpha).addcmul_(gradient, gradient, value=1 - alpha)
        if group["centered"]:
            square = square - state["grad_avg"].lerp_(gradient, 1 - alpha).square()
        change = gradient / (square.sqrt() + group["eps"])
        if momentum:
            change = state["momentum_buffer"].mul_(momentum).add_(change)
        weight.sub_(change * group["lr"])
