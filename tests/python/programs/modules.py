import torch
import torch.nn.functional as F
from torch import nn
from torch.backends.cuda import flash_sdp_enabled

from programs import breaks, step


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)
        self.register_buffer("scale", torch.tensor(2.0))

    def forward(self, x, *, bias=0.0):
        step()
        return self.linear(x).sigmoid() * self.scale + bias


torch.manual_seed(0)
STACK = nn.Sequential(Gate(), nn.LayerNorm(3), nn.Dropout(), nn.GELU(), Gate()).eval()
NAMED = nn.ModuleDict({"a": Gate(), "b": nn.ModuleList([Gate(), nn.Identity()])})
HOOKED = Gate()
HOOKED.register_forward_pre_hook(
    lambda m, args, kwargs: ((args[0] + 1,), {"bias": 3.0}), with_kwargs=True
)
HOOKED.register_forward_hook(lambda m, args, out: step() or out * 2, always_call=True)


def containers_of_modules(x):
    for name, module in NAMED.items():
        x = module(x) if name == "a" else module[-1](module[0](x))
    return STACK(x), len(STACK), STACK[1](x), STACK.training


def hooks(x):
    return HOOKED(x)


def walking_parameters(x):
    names = [name for name, _ in STACK.named_parameters()]
    return names, sum(p.sum() for p in STACK.parameters()), next(STACK.parameters()).device


def grad_modes(x):
    with torch.no_grad():
        step()
        quiet = STACK(x)
        with torch.enable_grad():
            loud = STACK(x)
    return quiet, loud, torch.no_grad()(STACK)(x), torch.is_grad_enabled()


def autocast(x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        step()
        y = x @ x.T
    return y, x @ x.T


def tensor_protocols(x):
    values, indices = x.max(1)
    y = 2 - x**2 // 1
    y.tag = "kept"
    step()
    y += 1
    return (
        values,
        x.min(0).indices,
        y,
        y.tag,
        [row for row in x],
        len(x),
        x.size(-1),
        isinstance(x, torch.Tensor),
        torch.is_tensor(y),
        x.device.type,
        x.dtype == torch.float32,
        torch.finfo(x.dtype).min,
        F.softmax(x, -1),
        x[None, ..., 1:],
        x.shape == (2, 3),
        torch.Size([1, 2]).numel(),
        hasattr(x, "nothing"),
        x is None,
    )


class Wrapped(torch.Tensor):
    pass


@breaks
def tensors_that_are_not_traced(x):
    with torch.device("meta"):
        step()
        empty = F.relu(torch.ones(2))
    with torch.inference_mode():
        inferred = x + 1
    wrapped = F.relu(x.as_subclass(Wrapped)) + x
    return (
        str(empty.device),
        type(wrapped),
        inferred.is_inference(),
        x.to_sparse().sum(),
        f"{x}",
        x.numpy().sum().item(),
    )


def attention_kernels(x):
    with nn.attention.sdpa_kernel([nn.attention.SDPBackend.MATH]):
        step()
        heads = x[None, None]
        y, inside = F.scaled_dot_product_attention(heads, heads, heads), flash_sdp_enabled()
    return y, inside, flash_sdp_enabled()


def questions_about_the_machine(x):
    is_alone = not (torch.distributed.is_available() and torch.distributed.is_initialized())
    return torch.cuda.is_available(), is_alone, torch.get_default_device(), torch.__version__ > "2"
