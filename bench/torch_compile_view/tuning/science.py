"""Solvers, agents, graphs, audio and general plumbing."""

import collections
import enum
import functools
import os
import random
import threading
import time
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


def positive_definite():
    a = torch.randn(4, 4)
    return a @ a.T + torch.eye(4)


def program_conjugate_gradient(compile):
    def solve(a, b):
        x, r = torch.zeros_like(b), b
        p, size = r, r @ r
        while size.sqrt() > 1e-3:
            step = size / (p @ a @ p)
            x, r = x + step * p, r - step * (a @ p)
            p, size = r + (r @ r) / size * p, r @ r
        return x

    def fit(a, b):
        x = solve(a, b)
        print("residual", (a @ x - b).norm().item())
        return x

    compile(fit)(positive_definite(), torch.randn(4))


def program_k_means(compile):
    def cluster(points):
        centres = points[:2].clone()
        for _ in range(3):
            nearest = torch.cdist(points, centres).argmin(1)
            moved = torch.stack([points[nearest == k].mean(0) for k in range(2)])
            if torch.allclose(moved, centres):
                break
            centres = moved
        return centres

    compile(cluster)(torch.randn(8, 2))


def program_runge_kutta(compile):
    class State(NamedTuple):
        position: torch.Tensor
        velocity: torch.Tensor

    def slope(state):
        return State(state.velocity, -state.position.sin())

    def moved(state, by, dt):
        return State(*(a + dt * b for a, b in zip(state, by, strict=True)))

    def integrate(state, dt=0.1):
        for _ in range(2):
            state = moved(state, slope(moved(state, slope(state), dt / 2)), dt)
        return state._asdict()

    compile(integrate)(State(torch.ones(3), torch.zeros(3)))


def program_gaussian_process(compile):
    def factor(kernel):
        lower, status = torch.linalg.cholesky_ex(kernel)
        if status.any():
            return torch.linalg.cholesky(kernel + 1e-4 * torch.eye(len(kernel)))
        return lower

    def likelihood(kernel, y):
        assert torch.allclose(kernel, kernel.T), "the kernel must be symmetric"
        lower = factor(kernel)
        weights = torch.cholesky_solve(y[:, None], lower)[:, 0]
        return -0.5 * y @ weights - lower.diagonal().log().sum() - 2 * np.log(2 * np.pi)

    compile(likelihood)(positive_definite(), torch.randn(4))


def program_epsilon_greedy(compile):
    class Agent:
        def __init__(self):
            self.values, self.epsilon = nn.Linear(4, 3), 0.8

        def act(self, observation):
            state = torch.as_tensor(observation, dtype=torch.float32)
            if random.random() < self.epsilon:
                return random.choice([0, 1, 2])
            with torch.no_grad():
                return self.values(state).argmax().item()

    act = compile(Agent().act)
    for _ in range(4):
        act(np.ones(4))


def program_replay_buffer(compile):
    values = nn.Linear(4, 2)
    memory = collections.deque(
        ((torch.randn(4), i % 2, float(i), torch.randn(4)) for i in range(5)), maxlen=8
    )

    def loss():
        states, actions, rewards, following = zip(*random.sample(memory, 3), strict=True)
        taken = values(torch.stack(states)).gather(1, torch.tensor(actions)[:, None])[:, 0]
        target = torch.tensor(rewards) + 0.9 * values(torch.stack(following)).amax(1).detach()
        return F.huber_loss(taken, target)

    compile(loss)()


def program_policy_update(compile):
    policy = nn.Linear(4, 3)

    def loss(states, actions, old, advantage):
        distribution = torch.distributions.Categorical(logits=policy(states))
        change = distribution.log_prob(actions) - old
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        clipped = change.exp().clamp(0.8, 1.2) * advantage
        stats = dict(
            divergence=-change.mean().item(),
            entropy=distribution.entropy().mean().item(),
        )
        return -torch.min(change.exp() * advantage, clipped).mean(), stats

    compile(loss)(torch.randn(5, 4), torch.randint(3, (5,)), -torch.rand(5), torch.randn(5))


def program_variational_encoder(compile):
    encode, decode = nn.Linear(4, 4), nn.Linear(2, 4)

    def bound(x):
        mean, spread = encode(x).chunk(2, dim=1)
        posterior = torch.distributions.Normal(mean, F.softplus(spread))
        prior = torch.distributions.Normal(torch.zeros(2), torch.ones(2))
        error = F.mse_loss(decode(posterior.rsample()), x)
        return error + torch.distributions.kl_divergence(posterior, prior).mean()

    compile(bound)(torch.randn(3, 4))


def program_graph_pooling(compile):
    layer = nn.Linear(4, 4)

    def pool(x, graph):
        count = int(graph.max().item()) + 1
        return x.new_zeros(count, x.size(1)).index_add_(0, graph, x)

    def forward(x, edges, graph):
        edges = edges[:, edges[0] != edges[1]]
        messages = torch.zeros_like(x).index_add_(0, edges[1], layer(x)[edges[0]])
        return pool((x + messages).relu(), graph)

    edges = torch.tensor([[0, 1, 2, 3], [1, 0, 2, 2]])
    compile(forward)(torch.randn(4, 4), edges, torch.tensor([0, 0, 1, 1]))


def program_duration_expansion(compile):
    class Speech(nn.Module):
        def __init__(self):
            super().__init__()
            self.duration, self.decoder = nn.Linear(4, 1), nn.GRU(4, 4)

        def stretch(self, x):
            frames = self.duration(x)[:, 0].exp().round().long().clamp(1, 3)
            return torch.repeat_interleave(x, frames, dim=0)

        def forward(self, x):
            x = self.stretch(x)
            spectrum, _ = self.decoder(x)
            return spectrum.tanh()

    compile(Speech())(torch.randn(3, 4))


def program_log_spectrum(compile):
    class Scale(enum.Enum):
        LINEAR = 0
        LOG = 1

    def features(wave, scale):
        power = torch.fft.rfft(wave.unfold(0, 8, 4) * torch.hann_window(8)).abs() ** 2
        if os.environ.get("FEATURE_DEBUG"):
            print(power)
        match scale:
            case Scale.LOG:
                power = power.clamp(min=1e-10).log10()
                return torch.maximum(power, power.max() - 8)
        return power

    compile(features)(torch.randn(32), Scale.LOG)


def program_serving_lock(compile):
    class Server:
        def __init__(self):
            self.model, self.lock, self.served = nn.Linear(4, 2), threading.Lock(), 0

        def answer(self, x):
            started = time.time()
            scores = self.model(x).softmax(-1)
            with self.lock:
                self.served += 1
            return scores.tolist(), time.time() - started

    compile(Server().answer)(torch.randn(1, 4))


def program_checked_decorator(compile):
    def finite(function):
        @functools.wraps(function)
        def checked(*args, **kwargs):
            result = function(*args, **kwargs)
            assert not result.isnan().any(), f"{function.__name__} gave NaN"
            return result

        return checked

    @finite
    def normalize(x):
        return x / x.norm(dim=-1, keepdim=True)

    def similarity(a, b):
        a = normalize(a)
        b = normalize(b)
        return a @ b.T

    compile(similarity)(torch.randn(2, 4), torch.randn(3, 4))


def program_recursive_tree(compile):
    merge = nn.Linear(8, 4)

    def encode(node):
        if isinstance(node, torch.Tensor):
            return node
        left, right = map(encode, node)
        if left.norm() < right.norm():
            left, right = right, left
        return merge(torch.cat([left, right])).tanh()

    compile(encode)(((torch.randn(4), torch.randn(4)), torch.randn(4)))


def program_ranking(compile):
    class Ranked:
        def __init__(self, scores):
            self.scores = scores

        @property
        def best(self):
            return self.scores.argmax().item()

    def recommend(user, items, names):
        ranked = Ranked(items @ user)
        order = sorted(range(len(names)), key=lambda i: -ranked.scores[i])
        return names[ranked.best], [names[i] for i in order]

    compile(recommend)(torch.randn(4), torch.randn(3, 4), ["a", "b", "c"])


def program_magnitude_pruning(compile):
    layer = nn.Linear(4, 4)

    @torch.compiler.disable
    def describe(mask):
        return f"{1 - mask.mean().item():.0%} pruned"

    def prune(share):
        weight = layer.weight.data
        threshold = weight.abs().flatten().kthvalue(int(share * weight.numel())).values
        mask = (weight.abs() > threshold).float()
        layer.weight.data = weight * mask
        return describe(mask)

    compile(prune)(0.5)
