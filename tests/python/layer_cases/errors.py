"""Mistakes, and the type of the exception that each raises."""

import functools

from layer_cases.values import evaluate

MISTAKES = """nn.Module()(1)
nn.Module().absent
nn.Module().train("yes")
nn.Module().add_module("a.b", nn.ReLU())
nn.Module().add_module("forward", nn.ReLU())
nn.Module().register_buffer("a", 1)
nn.Module().register_parameter("a", data(1))
nn.Module.__new__(nn.Module).__setattr__("a", nn.ReLU())
setattr(nn.Linear(1, 1), "weight", data(1, 1))
nn.Linear(1, 1).to(torch.int32)
nn.Linear(1, 1).get_submodule("weight")
nn.Linear(1, 1).load_state_dict({})
nn.Linear(1, 1).load_state_dict([])
nn.Linear(1, 1, False).load_state_dict({"weight": data(2, 1)}, strict=False)
nn.Parameter(labels(2, 2))
nn.Sequential(nn.ReLU())[1]
nn.Sequential(F.relu)
nn.ModuleList([nn.ReLU()])(1)
nn.ModuleDict()["a"]
nn.ReLU(1, 2)
nn.ReLU(in_place=True)
nn.MaxPool2d()
nn.Dropout(2)
nn.Linear(2, 2)(data(3))
nn.Linear(2, 2)(data(2).double())
nn.Linear(2, 2)([1.0, 2.0])
nn.Conv2d(3, 4, 1, groups=2)
nn.Conv2d(1, 1, 3, 2, "same")
nn.Conv2d(1, 1, 3)(data(1, 2, 4, 4))
nn.Conv2d(1, 1, 3)(data(1, 1, 2, 2))
nn.ConvTranspose1d(1, 1, 1, padding_mode="reflect")
nn.ConvTranspose1d(1, 1, 1)(data(1, 1, 2), [9])
nn.BatchNorm2d(2)(data(2, 2))
nn.BatchNorm1d(2)(data(1, 2))
nn.BatchNorm1d(2)(data(3, 3))
nn.LayerNorm(2)(data(3))
nn.GroupNorm(2, 3)
nn.Embedding(2, 2, 2)
nn.Embedding(2, 2)(torch.tensor([2]))
nn.Embedding(2, 2)(data(1))
nn.Softmax(2)(data(2))
nn.MultiheadAttention(3, 2)
nn.MultiheadAttention(2, 1)(data(2, 2), data(2, 2), data(2, 2), attn_mask=data(3, 3))
nn.MultiheadAttention(2, 1)(data(2, 2), data(2, 2), data(2, 2), is_causal=True)
nn.TransformerEncoderLayer(2, 1, activation="swish")
nn.LSTM(2, 2)(data(1, 1, 3))
nn.GRU(2, 2)(data(1, 1, 2), data(2, 1, 2))
nn.MSELoss(reduction="most")(data(1), data(1))
nn.CrossEntropyLoss()(data(2, 2), labels(2, 3))
nn.CrossEntropyLoss()(data(1, 2), torch.tensor([2]))
nn.CrossEntropyLoss()(data(2, 3), data(2))
nn.GroupNorm(2, 2)(data(1, 2))
nn.BCELoss()(unit(2), unit(2, 1))
nn.BCELoss()(unit(2) + 1, unit(2))
F.interpolate(data(1, 1, 2))
F.interpolate(data(1, 1, 2), 2, mode="bilinear")
nn.init.xavier_uniform_(data(2))
nn.init.calculate_gain("swish")
torch.optim.SGD([])
torch.optim.SGD(x(1))
torch.optim.SGD([x(1) * 2])
torch.optim.SGD([{"params": same} for same in [x(1)] * 2])
torch.optim.SGD(same := [x(1)]).add_param_group({"params": same})
torch.optim.SGD([x(1)], -1)
torch.optim.SGD([x(1)], nesterov=True)
torch.optim.Adam([x(1)], betas=(0.9, 1.0))
torch.optim.Adam([x(1)]).load_state_dict(torch.optim.Adam([x(1), x(1)]).state_dict())
torch.optim.lr_scheduler.StepLR(None, 1)
torch.optim.lr_scheduler.StepLR(torch.optim.SGD([x(1)]), 1, last_epoch=3)
torch.utils.data.TensorDataset(data(1), data(2))
torch.utils.data.random_split(range(5), [2, 2])
torch.utils.data.DataLoader([1], 0)
torch.utils.data.DataLoader([1], shuffle=True, sampler=[0])
torch.utils.data.default_collate([data(1), data(2)])
torch.utils.data.default_collate([None])"""


def exception_type(source, compile):
    try:
        evaluate(source)
    except Exception as error:
        return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins").__name__
    raise AssertionError("nothing was raised")


CASES = {line: functools.partial(exception_type, line) for line in MISTAKES.splitlines()}
