"""What `Module` and its containers do, apart from any layer's arithmetic."""

import collections
import copy
import pickle

import torch
from torch import nn

from layer_cases.values import data, filled, x


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(2))
        self.count = nn.Buffer(torch.zeros((), dtype=torch.int64))
        self.register_buffer("cache", torch.ones(2), persistent=False)
        self.register_parameter("absent", None)
        self.first, self.second = nn.Linear(2, 2), nn.Linear(2, 2)
        self.second.weight = self.first.weight
        self.blocks = nn.ModuleList([nn.Tanh(), nn.Tanh(), self.first, nn.BatchNorm1d(2)])
        self.heads = nn.ModuleDict({"b": nn.Linear(2, 1), "a": nn.Sequential(nn.ReLU())})
        self.gains = nn.ParameterList([torch.ones(2), 3])
        self.shifts = nn.ParameterDict({"z": torch.ones(1, 2), "y": torch.ones(2)})

    def extra_repr(self):
        return "two\nlines"

    def forward(self, input, gain=1):
        self.count += 1
        for block in self.blocks[1:]:
            input = block(input) * self.gains[0] + self.shifts["y"]
        return sum(head(self.second(input) * self.scale) for head in self.heads.values()) * gain


def members(compile):
    net, order = Net(), []
    net.apply(lambda module: order.append(type(module).__name__))
    walks = [
        net.named_parameters(),
        net.named_parameters("p", remove_duplicate=False),
        net.named_parameters(recurse=False),
        net.named_buffers(),
        net.named_children(),
        net.named_modules(),
    ]
    found = [repr(net), order, [[name for name, _ in walk] for walk in walks]]
    found += [net.get_parameter("second.weight") is net.first.weight, net.get_buffer("cache")]
    net.set_submodule("heads.a.0", nn.Tanh())
    net.second, net.cache, net.scale = None, torch.zeros(1), None
    del net.first, net.count
    net.gains = nn.Parameter(torch.ones(1))
    net.blocks.eval().requires_grad_(False)
    modes = [module.training for module in net.modules()]
    learns = [parameter.requires_grad for parameter in net.parameters()]
    return found, repr(net), list(net.state_dict()), modes, learns, "heads" in dir(net)


def containers(compile):
    named = nn.Sequential(collections.OrderedDict(a=nn.ReLU(), b=nn.Tanh(), c=nn.GELU()))
    named[-1] = nn.ELU()
    found = [repr(named[1:]), repr(named + named), repr(named[:1] * 2)]
    for sequence in (nn.Sequential(*named), nn.ModuleList(named)):
        sequence.append(nn.SiLU()).extend([nn.Mish()]).insert(1, nn.SELU())
        del sequence[2]
        found += [repr(sequence.pop(-2)), repr(sequence), len(sequence)]
    table = nn.ModuleDict([("k", nn.ReLU())])
    table.update({"j": nn.Tanh(), "i": nn.ELU()})
    return found, repr(table.pop("j")), list(table.keys()), "k" in table, repr(nn.ModuleList())


def forward_hooks(compile):
    net, seen = filled(Net()), []
    handles = [
        net.register_forward_pre_hook(lambda module, args: args[0] * 2),
        net.register_forward_pre_hook(lambda m, a, k: (a, k | {"gain": 3}), with_kwargs=True),
        net.register_forward_hook(lambda module, args, result: result + 1),
        net.register_forward_hook(lambda module, args, result: result * 5, prepend=True),
        net.first.register_forward_hook(lambda module, args, result: seen.append(result)),
    ]
    compiled, input = compile(net), data(3, 2)
    results = [compiled(input)]
    for handle in handles[::2]:
        handle.remove()
    results.append(compiled(input))
    net.register_forward_hook(lambda m, a, result: seen.append(result), always_call=True)
    try:
        net(data(3, 5))
    except RuntimeError:
        seen.append("raised")
    return results, seen, net.count


def backward_hooks(compile):
    net, seen = filled(nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1))), []
    for layer in net:
        layer.register_full_backward_hook(lambda module, *gradients: seen.append(gradients))
    net[1].register_full_backward_hook(lambda module, inputs, outputs: (inputs[0] * 2,))
    net[2].register_full_backward_pre_hook(lambda module, outputs: (outputs[0] + 1,))
    input = x(3, 2)
    net(input).sum().backward()
    net(input.detach()).sum().backward()
    return seen, input.grad, net[0].weight.grad


def state(compile):
    source, net = filled(Net()), Net()
    source(data(3, 2))
    found = [repr(net.load_state_dict(source.state_dict())), copy.deepcopy(net.state_dict())]
    partial = {"first.bias": data(2).double(), "first.oops": data(1), "nothing.weight": data(1)}
    found += [repr(net.load_state_dict(partial, strict=False)), net.first.bias]
    given = data(2).double()
    net.load_state_dict({"scale": given}, strict=False, assign=True)
    given.add_(1)
    return found, net.scale, type(net.scale).__name__, list(net.state_dict(prefix="p."))


class Noted(nn.Linear):
    def get_extra_state(self):
        return {"note": self.note}

    def set_extra_state(self, state):
        self.note = state["note"]


def state_hooks(compile):
    source, target, seen = filled(Noted(1, 1)), Noted(1, 1), []
    source.note = "kept"
    source.register_state_dict_pre_hook(lambda module, prefix, keep_vars: seen.append(prefix))
    source.register_state_dict_post_hook(lambda m, state, *_: state.update(old=state.pop("bias")))
    target.register_load_state_dict_pre_hook(
        lambda m, state, *_: state.update(bias=state.pop("old"))
    )
    target.register_load_state_dict_post_hook(lambda module, keys: seen.append(repr(keys)))
    saved = source.state_dict()
    target.load_state_dict(saved)
    return saved, target.state_dict(), seen


def copies(compile):
    net = filled(Net())
    net.scale.requires_grad_(False)
    found = []
    for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        twin.first.weight.data.add_(1)
        is_tied = twin.second.weight is twin.first.weight and twin.blocks[2] is twin.first
        found += [is_tied, dict(twin.named_parameters()), twin(data(3, 2))]
    return found, net.state_dict(), repr(net.scale), repr(net.first.bias)


def conversions(compile):
    net = filled(Net())
    weight = net.first.weight
    net(data(3, 2)).sum().backward()
    found = [net.double().first.weight is weight, weight.grad, net(data(3, 2).double())]
    for target in (torch.bfloat16, torch.zeros(1), "cpu"):
        found.append([str(tensor.dtype) for tensor in net.to(target).state_dict().values()])
    net.to("cpu", torch.float16).zero_grad(set_to_none=False)
    images = nn.Conv2d(2, 2, 2).to(memory_format=torch.channels_last)
    return (
        found,
        weight.grad,
        images.weight.stride(),
        nn.Linear(1, 1, dtype=torch.float64).bias.dtype,
    )


def low_precision(compile):
    """Rounding differs, so each result is compared with the same module's in float32."""
    found = []
    for module in (nn.Sequential(nn.Linear(2, 2), nn.RMSNorm(2)), nn.GRU(2, 2), nn.LSTMCell(2, 2)):
        compiled, input = compile(filled(module)), data(3, 2)
        exact = compiled(input)[0]
        with torch.autocast("cpu", torch.bfloat16):
            mixed = compiled(input)[0]
        module.bfloat16()
        narrow = compiled(input.bfloat16())[0]
        found += [(result.dtype, (result - exact).abs().max() < 0.05) for result in (mixed, narrow)]
    return found


CASES = {
    case.__name__: case
    for case in (
        *(members, containers, forward_hooks, backward_hooks),
        *(state, state_hooks, copies, conversions, low_precision),
    )
}
