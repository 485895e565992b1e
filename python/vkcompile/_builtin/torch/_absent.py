"""Names that the tracer has models for, and so looks up. Calling one is an error."""

from types import SimpleNamespace

import torch
from torch._subset import absent

for _name in ("_check_is_size", "_fused_adam_", "_fused_adamw_", "_fused_sgd_"):
    setattr(torch, _name, absent(f"torch.{_name}"))
vars(torch._check_is_size)["__deprecated__"] = "torch._check_is_size is deprecated"
torch.linalg.lstsq = absent("torch.linalg.lstsq")
torch.ops = SimpleNamespace(
    higher_order=SimpleNamespace(
        **{name: absent(f"torch.ops.higher_order.{name}") for name in ("cond", "while_loop")}
    )
)
