"""The type of the tensors that stay on a device."""

import torch


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]


def next_seed() -> int:
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())
