"""Learning-rate schedules.

As in PyTorch, most scale the rate that the group has now, so that several can act on one optimizer.
"""

import bisect
import collections
import math
from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any

from .._subset import module_getattr, unsupported
from .optimizer import Optimizer

__getattr__ = module_getattr(__name__)


def _for_each_group(value: Any, optimizer: Optimizer, name: str) -> list[Any]:
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, (list, tuple)) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} values for {count} parameter groups")
    return values


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class LRScheduler:
    _is_initial = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
        for group in optimizer.param_groups:
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError("to resume from last_epoch, each group needs an 'initial_lr'")
            group.setdefault("initial_lr", group["lr"])
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self._begin()

    def _begin(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def _rates(self) -> list[Any]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[Any]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            group["lr"] = rate
        self._last_lr = self._rates()

    def _factor(self) -> float:
        raise NotImplementedError(f"{type(self).__name__} has no get_lr() method")

    def get_lr(self) -> list[Any]:
        return [rate * self._factor() for rate in self._rates()]

    def get_last_lr(self) -> list[Any]:
        return self._last_lr

    def step(self, epoch: Any = None) -> None:
        if epoch is not None:
            raise unsupported(f"{type(self).__name__}.step() with an epoch")
        self._step_count += 1
        self.last_epoch += 1
        self._set_rates(self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


_LRScheduler = LRScheduler


class _WithLambdas(LRScheduler):
    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas = _for_each_group(lr_lambda, optimizer, "lr_lambda")
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[Any]) -> list[Any]:
        return [rates[i] * scale(self.last_epoch) for i, scale in enumerate(self.lr_lambdas)]

    def state_dict(self) -> dict[str, Any]:
        """A function is not saved, but the attributes of a callable object are."""
        kept = [None if type(f) is FunctionType else dict(vars(f)) for f in self.lr_lambdas]
        return super().state_dict() | {"lr_lambdas": kept}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for scale, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            vars(scale).update(attributes or {})
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})


class LambdaLR(_WithLambdas):
    def get_lr(self) -> list[Any]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_WithLambdas):
    def get_lr(self) -> list[Any]:
        return self._rates() if self._is_initial else self._scaled(self._rates())


class StepLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        return self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1


class MultiStepLR(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = collections.Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        return self.gamma ** self.milestones[self.last_epoch]


class ExponentialLR(LRScheduler):
    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        return 1 if self._is_initial else self.gamma


class _Ramp(LRScheduler):
    """Follows `_level` for `total_iters` steps, and then leaves the rate alone."""

    total_iters: int

    def _level(self, epoch: int) -> float:
        raise NotImplementedError

    def _factor(self) -> float:
        epoch = self.last_epoch
        if epoch == 0:
            return self._level(0)
        if self._is_initial or epoch > self.total_iters:
            return 1
        return self._level(epoch) / self._level(epoch - 1)


class ConstantLR(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"factor must be from 0 to 1, not {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        if self.last_epoch == 0:
            return self.factor
        return 1 / self.factor if self.last_epoch == self.total_iters else 1


class LinearLR(_Ramp):
    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError("start_factor must be above 0, and both factors from 0 to 1")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _level(self, epoch: int) -> float:
        progress = epoch / self.total_iters if epoch else 0
        return self.start_factor + (self.end_factor - self.start_factor) * progress


class PolynomialLR(_Ramp):
    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _level(self, epoch: int) -> float:
        return math.pow(1 - epoch / self.total_iters, self.power) if epoch else 1


class CosineAnnealingLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        if self._is_initial:
            return self._rates()
        floor, epoch = self.eta_min, self.last_epoch
        before, now = _cosine(1, 0, (epoch - 1) / self.T_max), _cosine(1, 0, epoch / self.T_max)
        if (epoch - 1) % (2 * self.T_max) == self.T_max:  # at the floor there is nothing to scale
            return [rate + (self.base_lrs[i] - floor) * now for i, rate in enumerate(self._rates())]
        return [floor + (rate - floor) * now / before for rate in self._rates()]


class CosineAnnealingWarmRestarts(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        if not all(isinstance(count, int) and count > 0 for count in (T_0, T_mult)):
            raise ValueError(f"T_0 and T_mult must be positive integers, not {T_0} and {T_mult}")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i, self.T_cur = T_0, last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return [_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: Any = None) -> None:
        if epoch is None:
            self.last_epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        elif epoch < 0:
            raise ValueError(f"the epoch cannot be negative, but is {epoch}")
        else:
            self.last_epoch, self.T_i = math.floor(epoch), self.T_0
            self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._set_rates(self.get_lr())


class OneCycleLR(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: Any,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: Any = 0.85,
        max_momentum: Any = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        if self.total_steps <= 0:
            raise ValueError("OneCycleLR needs total_steps, or epochs and steps_per_epoch")
        if anneal_strategy not in ("cos", "linear") or not 0 <= pct_start <= 1:
            raise ValueError("anneal_strategy must be 'cos' or 'linear', and pct_start from 0 to 1")
        if cycle_momentum and not {"momentum", "betas"} & set(optimizer.defaults):
            raise ValueError("cycle_momentum needs an optimizer with momentum or betas")
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        rise = pct_start * self.total_steps - 1
        # The steps at which the schedule turns, and the group's keys for its values there.
        self._corners = [
            (0, "initial_lr", "max_momentum"),
            (rise, "max_lr", "base_momentum"),
            *[(2 * rise, "initial_lr", "max_momentum")] * three_phase,
            (self.total_steps - 1, "min_lr", "max_momentum"),
        ]
        given = {"max_lr": max_lr}
        given |= (
            dict(max_momentum=max_momentum, base_momentum=base_momentum) if cycle_momentum else {}
        )
        for index, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            group.update({k: _for_each_group(v, optimizer, k)[index] for k, v in given.items()})
            group["initial_lr"] = group["max_lr"] / div_factor
            group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def _value(self, group: dict[str, Any], column: int) -> Any:
        corners: Any = self._corners
        phase = sum(self.last_epoch > corner[0] for corner in corners[1:-1])
        left, right = corners[phase], corners[phase + 1]
        start, end = group[left[column]], group[right[column]]
        progress = (self.last_epoch - left[0]) / (right[0] - left[0])
        if self._anneal_func_type == "cos":
            return _cosine(start, end, progress)
        return start + (end - start) * progress

    def get_lr(self) -> list[Any]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"step {self.last_epoch} is past the cycle of {self.total_steps} steps"
            )
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            if "betas" in group:
                group["betas"] = (self._value(group, 2), *group["betas"][1:])
            else:
                group["momentum"] = self._value(group, 2)
        return [self._value(group, 1) for group in self.optimizer.param_groups]


class ReduceLROnPlateau(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: Any = 0,
        eps: float = 1e-8,
    ) -> None:
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs") or factor >= 1:
            raise ValueError(
                "mode is 'min' or 'max', threshold_mode 'rel' or 'abs', factor below 1"
            )
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode, self.eps = threshold, threshold_mode, eps
        self.cooldown, self.min_lrs = cooldown, _for_each_group(min_lr, optimizer, "min_lr")
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._rates()

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        value, margin = float(metrics), -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if value < bar if self.mode == "min" else value > bar:
            self.best, self.num_bad_epochs = value, 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for index, rate in enumerate(self._rates()):
                lower = max(rate * self.factor, self.min_lrs[min(index, len(self.min_lrs) - 1)])
                rates[index] = lower if rate - lower > self.eps else rate
        self._set_rates(rates)


class _Combination(LRScheduler):
    def __init__(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        for each in schedulers:
            if each.optimizer is not optimizer or isinstance(each, ReduceLROnPlateau):
                raise ValueError("the schedulers must share one optimizer, and need no metrics")
        self.optimizer, self._schedulers = optimizer, list(schedulers)
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for each, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            each.load_state_dict(state)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})


class ChainedScheduler(_Combination):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Any = None) -> None:
        if not schedulers:
            raise ValueError("ChainedScheduler needs at least one scheduler")
        super().__init__(optimizer or schedulers[0].optimizer, schedulers)

    def _begin(self) -> None:
        for each in self._schedulers:
            each.last_epoch = -1
        self.step()

    def step(self) -> None:  # type: ignore[override]
        for each in self._schedulers:
            each.step()
        self._last_lr = self._rates()


class SequentialLR(_Combination):
    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: list[int],
        last_epoch: int = -1,
    ) -> None:
        if len(schedulers) != len(milestones) + 1:
            raise ValueError("SequentialLR needs one more scheduler than milestones")
        super().__init__(optimizer, schedulers)
        self._milestones, self.last_epoch = milestones, last_epoch
        self._begin()

    def _begin(self) -> None:
        self.last_epoch += 1
        self._restart(self._schedulers[bisect.bisect_right(self._milestones, 0)])

    def _restart(self, scheduler: LRScheduler) -> None:
        self._set_rates(group["initial_lr"] for group in self.optimizer.param_groups)
        scheduler.last_epoch = -1
        if isinstance(scheduler, CosineAnnealingWarmRestarts):
            scheduler.T_cur = -1
        scheduler._begin()
        self._last_lr = self._rates()

    def step(self) -> None:  # type: ignore[override]
        self.last_epoch += 1
        current = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            self._restart(current)
        else:
            current.step()
            self._last_lr = self._rates()
