"""Optimization, evaluation and the tooling around them."""

import contextlib
import csv
import datetime
import functools
import io
import logging
import os
import time
from collections import deque

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

log = logging.getLogger("tools")


def regressor():
    return nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 1))


def data():
    return torch.randn(4, 3), torch.randn(4, 1)


def program_trainer_class(compile):
    class Trainer:
        def __init__(self):
            self.model, self.steps, self.recent = regressor(), 0, deque(maxlen=5)
            self.optimizer = torch.optim.AdamW(self.model.parameters())
            self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, 10)

        def update(self, loss):
            loss.backward()
            self.optimizer.step()
            self.schedule.step()
            self.optimizer.zero_grad(set_to_none=True)

        def step(self, x, y):
            loss = F.mse_loss(self.model(x), y)
            self.update(loss)
            self.recent.append(loss.item())
            self.steps += 1
            if self.steps % 2 == 0:
                print("step", self.steps, "mean loss", sum(self.recent) / len(self.recent))
            return loss.detach()

    step = compile(Trainer().step)
    for _ in range(2):
        step(*data())


def program_adversarial_round(compile):
    generator, critic = nn.Linear(2, 3), regressor()
    train_critic = torch.optim.SGD(critic.parameters(), lr=0.1)

    def critic_round(real):
        fake = generator(torch.randn(len(real), 2))
        critic.zero_grad()
        real_loss = F.softplus(-critic(real)).mean()
        real_loss.backward()
        fake_loss = F.softplus(critic(fake.detach())).mean()
        fake_loss.backward()
        train_critic.step()
        for weight in critic.parameters():
            weight.data.clamp_(-0.1, 0.1)
        return real_loss + fake_loss

    compile(critic_round)(data()[0])


def program_manual_descent(compile):
    weight = torch.randn(3, 1, requires_grad=True)

    def step(x, y):
        loss = (x @ weight - y).pow(2).mean()
        loss.backward()
        with torch.no_grad():
            weight.sub_(0.1 * weight.grad)
            weight.grad.zero_()
        return loss

    compile(step)(*data())


def program_inner_loop_adaptation(compile):
    model = regressor()

    def adapt(parameters, x, y):
        loss = F.mse_loss(torch.func.functional_call(model, parameters, (x,)), y)
        gradients = torch.autograd.grad(loss, list(parameters.values()), create_graph=True)
        return {k: v - 0.1 * g for (k, v), g in zip(parameters.items(), gradients, strict=True)}

    def outer_loss(x, y):
        adapted = adapt(dict(model.named_parameters()), x[:2], y[:2])
        return F.mse_loss(torch.func.functional_call(model, adapted, (x[2:],)), y[2:])

    compile(outer_loss)(*data())


def program_loader_evaluation(compile):
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*data()), batch_size=2)

    def batch_error(model, x, y):
        return (model(x) - y).abs().sum().item()

    def evaluate(model):
        model.eval()
        error = 0.0
        with torch.inference_mode():
            for x, y in loader:
                error += batch_error(model, x, y)
        return error / len(loader.dataset)

    compile(evaluate)(regressor())


def program_timing_decorator(compile):
    def timed(function):
        @functools.wraps(function)
        def wrapper(*args):
            start = time.monotonic()
            result = function(*args)
            elapsed = time.monotonic() - start
            log.info("%s took %.3f s", function.__name__, elapsed)
            return result

        return wrapper

    @timed
    def standardize(x):
        return (x - x.mean(0)) / x.std(0)

    model = regressor()

    def predict(x):
        return model(standardize(x))

    compile(predict)(data()[0])


def program_csv_history(compile):
    model, rows = regressor(), csv.writer(io.StringIO())

    def record(x, y):
        error = (model(x) - y).abs()
        stamp = datetime.datetime.now().isoformat()
        rows.writerow([stamp, float(error.mean()), float(error.max())])
        return error

    compile(record)(*data())


def program_periodic_checkpoint(compile):
    model = regressor()

    def save(model, loss):
        with open(os.devnull, "wb") as file:
            torch.save({"loss": loss, "weights": list(model.parameters())}, file)

    def step(x, y, index):
        loss = F.l1_loss(model(x), y)
        if index % 10 == 0:
            save(model, loss.detach())
        return loss * 2

    compile(step)(*data(), 10)


def program_temporary_evaluation(compile):
    @contextlib.contextmanager
    def evaluating(model):
        was_training = model.training
        model.eval()
        try:
            yield model
        finally:
            model.train(was_training)

    def spread(model, x):
        with evaluating(model):
            mean = model(x)
            print("mean prediction", mean.mean())
        samples = torch.stack([model(F.dropout(x)) for _ in range(3)])
        print("spread", samples.std(0).mean())
        return mean

    compile(spread)(regressor(), data()[0])


def program_callback_list(compile):
    class StopOnNaN:
        def after_batch(self, loss):
            if loss.isnan():
                raise RuntimeError("the loss is NaN")

    class History:
        def __init__(self):
            self.losses = []

        def after_batch(self, loss):
            self.losses.append(loss.detach().cpu().numpy())

    class Progress:
        def after_batch(self, loss):
            print(f"\rloss={loss:.3f}", end="")

    model, callbacks = regressor(), [History(), StopOnNaN(), Progress()]

    def step(x, y):
        loss = F.mse_loss(model(x), y)
        for callback in callbacks:
            callback.after_batch(loss)
        return loss

    compile(step)(*data())


def program_loss_scaling(compile):
    model = regressor()
    F.mse_loss(model(data()[0]), data()[1]).backward()
    state = {"scale": 1024.0}

    def unscale(parameters):
        gradients = [p.grad for p in parameters]
        torch._foreach_div_(gradients, state["scale"])
        overflowed = any(not g.isfinite().all() for g in gradients)
        state["scale"] *= 0.5 if overflowed else 2.0
        return overflowed

    compile(unscale)(list(model.parameters()))


def program_own_adam(compile):
    def adam(weights, gradients, first, second, step):
        for w, g, m, v in zip(weights, gradients, first, second, strict=True):
            m.lerp_(g, 0.1)
            v.mul_(0.99).addcmul_(g, g, value=0.01)
            w.addcdiv_(m / (1 - 0.9**step), (v / (1 - 0.99**step)).sqrt() + 1e-8, value=-0.01)

    compiled = compile(adam)
    tensors = [[torch.rand(3), torch.rand(2)] for _ in range(4)]
    for step in (1, 2):
        compiled(*tensors, step)


def program_weight_statistics(compile):
    def summarize(weight):
        values = weight.detach().flatten().numpy()
        low, high = np.percentile(values, [5, 95])
        return {"low": float(low), "high": float(high)}

    def audit(model):
        first = summarize(model[0].weight)
        total = sum(p.numel() for p in model.parameters())
        log.info("%d parameters, first layer %s", total, first)
        return model[0].weight.norm()

    compile(audit)(regressor())


def program_optional_kernel(compile):
    def fused_norm(x):
        try:
            from fused_kernels_that_are_not_installed import rms_norm
        except ImportError:
            return x * x.pow(2).mean(-1, keepdim=True).add(1e-6).rsqrt()
        return rms_norm(x)

    model = regressor()

    def forward(x):
        return model(fused_norm(x))

    compile(forward)(data()[0])


def program_seeded_probe(compile):
    model = regressor()

    def sensitivity(x):
        torch.manual_seed(7)
        noise = torch.randn_like(x) * 0.01
        with torch.profiler.record_function("probe"):
            change = (model(x + noise) - model(x)).abs()
        return change.max() / noise.norm()

    compile(sensitivity)(data()[0])


def program_microbatches(compile):
    def chunks(x, y, size):
        for start in range(0, len(x), size):
            yield x[start : start + size], y[start : start + size]

    def total_loss(model, x, y):
        losses = [F.mse_loss(model(a), b) for a, b in chunks(x, y, 2)]
        worst = max(losses)
        return sum(losses) / len(losses) + 0.1 * worst

    compile(total_loss)(regressor(), *data())
