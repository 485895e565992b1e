"""Training steps, metrics and instrumentation."""

import contextlib
import copy
import json
import logging
import time
from collections import defaultdict

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

log = logging.getLogger("training")


def classifier():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))


def batch():
    return torch.randn(6, 4), torch.tensor([0, 1, 2, 0, 1, 2])


def program_train_step(compile):
    model = classifier()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.item()

    compile(step)(*batch())


def program_epoch_loop(compile):
    def epoch(model, optimizer, batches):
        model.train()
        total = 0.0
        for x, y in batches:
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            total += loss.item()
        print(f"mean loss {total / len(batches):.3f}")

    model = classifier()
    compile(epoch)(model, torch.optim.SGD(model.parameters(), lr=0.1), [batch(), batch()])


def program_average_meter(compile):
    class Meter:
        def __init__(self):
            self.total, self.count = 0.0, 0

        def update(self, value, count):
            self.total += float(value) * count
            self.count += count

    model, losses, hits = classifier(), Meter(), Meter()

    @torch.no_grad()
    def validate(x, y):
        logits = model(x)
        losses.update(F.cross_entropy(logits, y), len(x))
        hits.update((logits.argmax(1) == y).float().mean(), len(x))
        return logits

    compile(validate)(*batch())


def program_timed_sections(compile):
    timings = {}

    @contextlib.contextmanager
    def timed(name):
        start = time.perf_counter()
        yield
        timings[name] = time.perf_counter() - start

    model = classifier()

    def predict(x):
        x = (x - x.mean(0)) / x.std(0)
        with timed("forward"):
            logits = model(x)
        return logits.argmax(1)

    compile(predict)(batch()[0])


def program_skip_bad_loss(compile):
    model = classifier()

    def step(x, y):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            loss = F.cross_entropy(model(x), y)
        if not torch.isfinite(loss):
            log.warning("skipping a step")
            return None
        (loss / 4).backward()
        log.debug("loss %s", loss)
        return loss.detach()

    compile(step)(*batch())


def program_moving_average(compile):
    model = classifier()
    shadow = copy.deepcopy(model)

    @torch.no_grad()
    def update(decay):
        for kept, live in zip(shadow.parameters(), model.parameters(), strict=True):
            kept.mul_(decay).add_(live, alpha=1 - decay)

    compile(update)(0.99)


def program_gradient_penalty(compile):
    critic = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))

    def penalty(real, fake):
        mix = torch.rand(len(real), 1)
        between = (mix * real + (1 - mix) * fake).requires_grad_(True)
        scores = critic(between)
        (gradient,) = torch.autograd.grad(
            scores, between, grad_outputs=torch.ones_like(scores), create_graph=True
        )
        return ((gradient.norm(dim=1) - 1) ** 2).mean()

    def critic_loss(real, fake):
        gap = critic(fake).mean() - critic(real).mean()
        return gap + 10 * penalty(real, fake)

    compile(critic_loss)(torch.randn(3, 4), torch.randn(3, 4))


def program_confusion_matrix(compile):
    def report(logits, y):
        predicted = logits.argmax(1)
        matrix = torch.bincount(y * 3 + predicted, minlength=9).view(3, 3)
        recall = matrix.diag() / matrix.sum(1).clamp(min=1)
        summary = {
            "accuracy": (predicted == y).float().mean().item(),
            "recall": recall.tolist(),
        }
        return json.dumps(summary), matrix

    compile(report)(torch.randn(6, 3), batch()[1])


def program_activation_hooks(compile):
    model, seen = classifier(), defaultdict(list)

    def record(module, inputs, output):
        seen["dead"].append((output == 0).float().mean().item())

    model[1].register_forward_hook(record)

    def loss(x, y):
        logits = model(x)
        return F.cross_entropy(logits, y, label_smoothing=0.1)

    compile(loss)(*batch())


def program_checkpointed_blocks(compile):
    blocks = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))

    def forward(x):
        for block in blocks:
            x = checkpoint(block, x, use_reentrant=False).relu()
        return x.square().mean()

    compile(forward)(batch()[0]).backward()


def program_straight_through(compile):
    class Round(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, levels):
            scale = x.abs().max().item() / levels
            return (x / scale).round() * scale

        @staticmethod
        def backward(ctx, gradient):
            return gradient, None

    layer = nn.Linear(4, 3)

    def forward(x):
        weight = Round.apply(layer.weight, 7)
        return F.linear(x, weight, layer.bias)

    compile(forward)(batch()[0])


def program_early_stopping(compile):
    class Tracker:
        best, state = float("inf"), None

        def observe(self, loss, model):
            if loss < self.best:
                self.best = loss.item()
                self.state = copy.deepcopy(model.state_dict())

    model, tracker = classifier(), Tracker()

    def evaluate(x, y):
        with torch.no_grad():
            loss = F.cross_entropy(model(x), y)
            tracker.observe(loss, model)
        return loss

    compile(evaluate)(*batch())


def program_focal_loss(compile):
    def focal(logits, y, gamma=2.0):
        assert logits.dim() == 2
        assert (y >= 0).all(), "labels must not be negative"
        target = F.one_hot(y, logits.size(1)).float()
        p = (logits.softmax(1) * target).sum(1)
        return -((1 - p) ** gamma * p.log()).mean()

    compile(focal)(torch.randn(6, 3), batch()[1])


def program_gradient_norms(compile):
    model = classifier()
    model(batch()[0]).sum().backward()

    def total_norm(model):
        norms = [p.grad.norm().item() for p in model.parameters() if p.grad is not None]
        total = sum(norm**2 for norm in norms) ** 0.5
        print("gradient norm", total)
        return total

    compile(total_norm)(model)


def program_retry_smaller_batch(compile):
    model = classifier()

    def run(x):
        logits = model(x)
        if logits.abs().max() > 1e6:
            raise FloatingPointError
        return logits

    def safely(x):
        try:
            out = run(x)
        except FloatingPointError:
            out = run(x[:1])
        print("done")
        return out.softmax(1)

    compile(safely)(batch()[0])


def program_distillation(compile):
    teacher, student = classifier().eval(), classifier()
    parts = {}

    def loss(x, y, temperature=2.0):
        with torch.no_grad():
            soft = F.softmax(teacher(x) / temperature, dim=1)
        logits = student(x)
        parts["soft"] = F.kl_div(F.log_softmax(logits / temperature, 1), soft, reduction="sum")
        parts["hard"] = F.cross_entropy(logits, y)
        logged = {name: value.item() for name, value in parts.items()}
        log.info("losses %s", logged)
        return sum(parts.values())

    compile(loss)(*batch())
