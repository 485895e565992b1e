"""Whole training steps, schedules, initial values and data loading."""

import collections
import copy
import functools

import torch
from torch import nn, optim
from torch.nn import functional as F
from torch.optim import lr_scheduler
from torch.utils import data as loading

from layer_cases.values import data, filled, labels

OPTIMIZERS = """SGD(groups, 0.1)
SGD(groups, 0.1, 0.9, 0.2, 0.1, maximize=True)
SGD(groups, 0.1, 0.9, nesterov=True)
Adam(groups, 0.05, weight_decay=0.1, amsgrad=True)
AdamW(groups, 0.05, (0.8, 0.9), weight_decay=0.3)
Adam(groups, 0.05, (0.0, 0.5), maximize=True)
RMSprop(groups, momentum=0.5, centered=True)"""

SCHEDULES = """StepLR(o, 3, 0.5)
MultiStepLR(o, [2, 5, 5])
ExponentialLR(o, 0.9)
ConstantLR(o)
LinearLR(o, 0.1, 0.8, 8)
PolynomialLR(o, 9, 2)
LambdaLR(o, [lambda n: 1 / (n + 1), lambda n: n])
MultiplicativeLR(o, lambda n: 0.9)
CosineAnnealingLR(o, 4, 0.1)
CosineAnnealingWarmRestarts(o, 2, 2, 0.1)
OneCycleLR(o, [3, 4], 14)
OneCycleLR(o, 3, None, 2, 7, anneal_strategy="linear", three_phase=True, cycle_momentum=False)
ReduceLROnPlateau(o, patience=1, cooldown=1, min_lr=0.02)
SequentialLR(o, [LinearLR(o, 0.1, 1, 3), CosineAnnealingLR(o, 6), ExponentialLR(o, 0.5)], [3, 8])
SequentialLR(o, [ConstantLR(o, 0.1, 2), CosineAnnealingWarmRestarts(o, 3)], [2])
SequentialLR(o, [LinearLR(o, 0.1, 1, 0), CosineAnnealingLR(o, 10)], [0])
ChainedScheduler([ConstantLR(o, 0.5, 3), StepLR(o, 2, 0.9)])"""


def train(source, compile):
    model = filled(nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.Tanh(), nn.Linear(4, 2)))

    def make_optimizer():
        groups = [{"params": model[:2].parameters()}, {"params": model[3].weight, "lr": 0.02}]
        return eval(source, vars(optim) | {"groups": groups})

    @compile
    def step(optimizer, inputs, targets):
        model.zero_grad()
        loss = F.cross_entropy(model(inputs), targets)
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.3)
        optimizer.step()
        return loss.detach(), norm

    first, resumed = make_optimizer(), make_optimizer()
    losses = [step(first, data(5, 3), labels(2, 5)) for _ in range(3)]
    resumed.load_state_dict(copy.deepcopy(first.state_dict()))
    losses.append(step(resumed, data(5, 3), labels(2, 5)))
    return losses, model.state_dict(), resumed.state_dict(), repr(resumed)


def schedule(source, compile):
    def make():
        groups = [{"params": [torch.zeros(1)]}, {"params": [torch.zeros(1)], "lr": 2}]
        optimizer = optim.SGD(groups, 1, 0.5)
        return optimizer, eval(source, vars(lr_scheduler) | {"o": optimizer})

    (optimizer, scheduler), history = make(), []
    for epoch in range(13):
        # Scaled, so that a small rate is compared as closely as a large one.
        history.append([(g["lr"] * 1e4, g["momentum"]) for g in optimizer.param_groups])
        history.append(list(scheduler.get_last_lr()))
        optimizer.step()
        scheduler.step(*[abs(epoch - 2)] * ("Plateau" in source))
        if epoch == 5:
            saved = copy.deepcopy((optimizer.state_dict(), scheduler.state_dict()))
            optimizer, scheduler = make()
            optimizer.load_state_dict(saved[0])
            scheduler.load_state_dict(saved[1])
    return history


def initial_values(compile):
    """The generators differ, so this compares rounded moments."""
    init, big = nn.init, functools.partial(torch.empty, 100, 50, 4)
    drawn = [
        (nn.Linear(300, 100).weight, 30),
        (nn.Linear(3, 20000).bias, 3),
        (nn.Conv1d(50, 100, 6).weight, 30),
        (nn.ConvTranspose1d(100, 50, 6).weight, 30),
        (nn.Embedding(200, 100).weight, 1),
        (nn.GRU(100, 75).weight_ih_l0, 15),
        (nn.MultiheadAttention(98, 2).in_proj_weight, 14),
        (init.xavier_normal_(big(), 2), 8.66),
        (init.xavier_uniform_(big()), 17.3),
        (init.kaiming_normal_(big(), mode="fan_out", nonlinearity="relu"), 14.1),
        (init.kaiming_uniform_(big(), 1), 14.1),
        (init.trunc_normal_(big(), 1, 2), 0.53),
        (init.trunc_normal_(big(), 0, 1, 2, 5), 0.42),
    ]
    moments = [(w.detach().mean() * s, w.detach().std() * s) for w, s in drawn]
    square = [init.orthogonal_(torch.empty(3, 5), 2), init.orthogonal_(torch.empty(4, 2)).T]
    fixed = [nn.BatchNorm1d(2), nn.LayerNorm(2), nn.RMSNorm(2), nn.PReLU(2), nn.GroupNorm(1, 2)]
    return (
        [[round(value.item() * 5) for value in pair] for pair in moments],
        [matrix @ matrix.T for matrix in square],
        [module.state_dict() for module in fixed],
        init.eye_(torch.empty(2, 3)),
        init.dirac_(torch.empty(4, 3, 3), 2),
        nn.Embedding(3, 2, 1).weight[1],
        nn.MultiheadAttention(2, 1).out_proj.bias,
    )


def dropout(compile):
    ones = torch.ones(100, 100, 2)
    each, by_channel = compile(nn.Dropout(0.75))(ones), compile(nn.Dropout1d(0.75))(ones)
    hard = compile(F.gumbel_softmax)(torch.tensor([1.0, 4.0]).log().expand(5000, 2), hard=True)
    return (
        [
            (sorted({*out.flatten().tolist()}), round(out.mean().item() * 4))
            for out in (each, by_channel)
        ],
        [torch.equal(out[..., 0], out[..., 1]) for out in (each, by_channel)],
        (hard.mean(0) * 10).round(),
    )


Pair = collections.namedtuple("Pair", "left right")


class Stream(loading.IterableDataset):
    def __iter__(self):
        return iter(range(5))


def loaders(compile):
    table = loading.TensorDataset(data(7, 2), torch.arange(7))
    records = [{"n": n, "more": (n / 2, "text", Pair(n > 1, torch.ones(1)))} for n in range(3)]
    sized = [
        loading.DataLoader(table, 3),
        loading.DataLoader(loading.Subset(table, [5, -1, 2]), 2, drop_last=True),
        loading.DataLoader(table + table, batch_sampler=[[0, 13], [-1, 7]]),
        loading.DataLoader(table, None, sampler=[2, 1]),
        loading.DataLoader(records, 2),
        loading.DataLoader(records, 2, collate_fn=len),
        loading.DataLoader(table, 2, sampler=loading.WeightedRandomSampler([0, 0, 1], 3)),
    ]
    return [(len(iter(each)), list(each)) for each in sized], list(loading.DataLoader(Stream(), 2))


def shuffling(compile):
    def epochs(seed):
        generator = torch.Generator().manual_seed(seed)
        loader = loading.DataLoader(range(20), 6, shuffle=True, generator=generator)
        return [torch.cat(list(loader)).tolist() for _ in range(2)]

    (first, second), parts = epochs(1), loading.random_split(range(11), [0.5, 0.3, 0.2])
    return (
        [sorted(first), first == second, epochs(1)[1] == second, epochs(2)[0] == first],
        [len(part) for part in parts],
        sorted(item for part in parts for item in part),
        len(list(loading.RandomSampler(range(3), num_samples=7))),
        sorted(loading.SubsetRandomSampler([4, 9, 2])),
    )


def utilities(compile):
    model = filled(nn.Linear(2, 2))
    model(data(3, 2)).square().sum().backward()
    nn.utils.clip_grad_value_(model.parameters(), 0.5)
    norm = nn.utils.clip_grad_norm_(model.parameters(), 0.1, float("inf"))
    vector = nn.utils.parameters_to_vector(model.parameters())
    nn.utils.vector_to_parameters(vector.detach() * 2, model.parameters())
    pad, rows = nn.utils.rnn.pad_sequence, [data(1, 2), data(3, 2)]
    return norm, model.weight.grad, model.state_dict(), pad(rows), pad(rows, True, 7, "left")


CASES = {
    **{line: functools.partial(train, line) for line in OPTIMIZERS.splitlines()},
    **{line: functools.partial(schedule, line) for line in SCHEDULES.splitlines()},
    **{case.__name__: case for case in (initial_values, dropout, loaders, shuffling, utilities)},
}
