"""Simulation, statistics, control and recommendation."""

import bisect
import dataclasses
import functools
import logging
import math
import operator
import uuid
import warnings
from collections import defaultdict

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

log = logging.getLogger("numerics")


def program_sinkhorn(compile):
    def transport(cost, tolerance=1e-3):
        kernel = (-cost).exp()
        u = v = torch.ones(len(cost))
        for _ in range(5):
            before = u
            u = 1 / (kernel @ v)
            v = 1 / (kernel.T @ u)
            change = (u - before).abs().max().item()
            if change < tolerance:
                break
        else:
            warnings.warn("Sinkhorn did not converge", stacklevel=2)
        return u[:, None] * kernel * v

    def distance(a, b):
        cost = torch.cdist(a, b)
        return (transport(cost) * cost).sum()

    compile(distance)(torch.randn(3, 2), torch.randn(3, 2))


def program_heat_equation_residual(compile):
    net = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))

    def derivative(y, x):
        return torch.autograd.grad(y.sum(), x, create_graph=True)[0]

    def residual(count):
        x = torch.rand(count, 1, requires_grad=True)
        t = torch.rand(count, 1, requires_grad=True)
        u = net(torch.cat([x, t], 1))
        rate = derivative(u, t)
        curvature = derivative(derivative(u, x), x)
        return (rate - curvature).square().mean()

    compile(residual)(4)


def program_metropolis(compile):
    class Chain:
        def __init__(self):
            self.position, self.accepted = torch.zeros(2), 0

        def energy(self, x):
            return 0.5 * x.square().sum()

        def advance(self):
            proposal = self.position + 0.5 * torch.randn(2)
            gain = self.energy(self.position) - self.energy(proposal)
            if torch.rand(()).log() < gain:
                self.position = proposal
                self.accepted += 1
            return self.position

    def draw(chain):
        return torch.stack([chain.advance() for _ in range(3)]).mean(0)

    compile(draw)(Chain())


def program_kalman_filter(compile):
    @dataclasses.dataclass
    class Belief:
        mean: torch.Tensor
        covariance: torch.Tensor

        def __post_init__(self):
            if (self.covariance.diagonal() <= 0).any():
                raise ValueError("variances must be positive")

    def update(belief, reading):
        gain = torch.linalg.solve(belief.covariance + torch.eye(2), belief.covariance).T
        mean = belief.mean + gain @ (reading - belief.mean)
        return Belief(mean, (torch.eye(2) - gain) @ belief.covariance)

    compile(update)(Belief(torch.zeros(2), torch.eye(2)), torch.randn(2))


def program_particle_resampling(compile):
    def step(particles, weights, reading):
        particles = particles + 0.1 * torch.randn_like(particles)
        weights = weights * torch.distributions.Normal(particles, 1.0).log_prob(reading).exp()
        weights = weights / weights.sum()
        effective = 1 / weights.square().sum()
        if effective < 0.99 * len(weights):
            log.debug("resampling at %.1f effective particles", effective)
            particles = particles[torch.multinomial(weights, len(weights), replacement=True)]
            weights = torch.full_like(weights, 1 / len(weights))
        return particles, weights

    compile(step)(torch.randn(6), torch.ones(6) / 6, torch.tensor(1.0))


def program_pair_forces(compile):
    def neighbours(positions, cutoff):
        close = torch.cdist(positions, positions) < cutoff
        return close.triu(1).nonzero().unbind(1)

    def forces(positions):
        i, j = neighbours(positions, 2.0)
        gap = positions[i] - positions[j]
        push = gap / gap.norm(dim=1, keepdim=True) ** 3
        return torch.zeros_like(positions).index_add(0, i, push).index_add(0, j, -push)

    def verlet(positions, velocities, dt=0.01):
        velocities = velocities + dt / 2 * forces(positions)
        positions = positions + dt * velocities
        return positions, velocities + dt / 2 * forces(positions)

    compile(verlet)(torch.randn(4, 3), torch.zeros(4, 3))


def program_stable_time_step(compile):
    def advance(u, horizon, dx=0.1):
        dt = 0.5 * dx / u.abs().max()
        steps = math.ceil(horizon / dt)
        for _ in range(min(steps, 3)):
            u = u - dt * u * (u - u.roll(1)) / dx
        return u

    compile(advance)(torch.rand(8) + 0.5, 0.1)


def program_principal_components(compile):
    def project(x, share=0.9):
        values, vectors = torch.linalg.eigh(torch.cov(x.T))
        values, vectors = values.flip(0), vectors.flip(1)
        kept = int((values.cumsum(0) / values.sum() < share).sum()) + 1
        print(f"keeping {kept} of {len(values)} components")
        return (x - x.mean(0)) @ vectors[:, :kept]

    compile(project)(torch.randn(8, 3))


def program_advantage_estimation(compile):
    def advantages(rewards, values, done, gamma=0.99):
        result, running = torch.zeros_like(rewards), 0.0
        for t in reversed(range(len(rewards))):
            alive = 1.0 - done[t].float()
            delta = rewards[t] + gamma * values[t + 1] * alive - values[t]
            running = delta + gamma * 0.95 * alive * running
            result[t] = running
        return result

    compile(advantages)(torch.randn(3), torch.randn(4), torch.tensor([False, True, False]))


def program_environment_rollout(compile):
    class Corridor:
        position = 0

        def step(self, action):
            self.position += 1 if action else -1
            return [float(self.position), 1.0], abs(self.position) > 1

    policy = nn.Linear(2, 2)

    def choose(observation):
        options = torch.distributions.Categorical(policy(torch.tensor(observation)).softmax(0))
        action = options.sample()
        return action.item(), options.log_prob(action)

    def episode(world):
        observation, scores = [0.0, 1.0], []
        while len(scores) < 3:
            action, score = choose(observation)
            scores.append(score)
            observation, over = world.step(action)
            if over:
                break
        return -torch.stack(scores).sum()

    compile(episode)(Corridor())


def program_factorization_machine(compile):
    class Machine(nn.Module):
        def __init__(self):
            super().__init__()
            self.tables = nn.ModuleDict({name: nn.Embedding(5, 3) for name in ("user", "item")})

        def forward(self, features):
            vectors = [self.tables[name](ids) for name, ids in sorted(features.items())]
            total = functools.reduce(operator.add, vectors)
            return 0.5 * (total**2 - sum(v**2 for v in vectors)).sum(1)

    compile(Machine())({"user": torch.tensor([0, 1]), "item": torch.tensor([3, 4])})


def program_group_by_class(compile):
    def prototypes(embeddings, labels):
        groups = defaultdict(list)
        for embedding, label in zip(embeddings, labels.tolist(), strict=True):
            groups[label].append(embedding)
        return torch.stack([torch.stack(groups[k]).mean(0) for k in sorted(groups)])

    def classify(support, labels, queries):
        centres = prototypes(F.normalize(support), labels)
        return (-torch.cdist(queries, centres)).log_softmax(1)

    compile(classify)(torch.randn(4, 3), torch.tensor([0, 1, 1, 0]), torch.randn(2, 3))


def program_option_pricing(compile):
    maturities, rates = [0.5, 1.0, 2.0], [0.01, 0.02, 0.03]

    def price(spot, strike, years, volatility=0.2):
        rate = rates[bisect.bisect_left(maturities, years)]
        drift = (rate - volatility**2 / 2) * years
        final = spot * torch.exp(drift + volatility * np.sqrt(years) * torch.randn(16))
        payoff = (final - strike).relu() * math.exp(-rate * years)
        return {"id": uuid.uuid4().hex, "price": payoff.mean(), "error": payoff.std() / 4}

    compile(price)(torch.tensor(100.0), 95.0, 1.0)


def program_interval_class(compile):
    class Interval:
        def __init__(self, low, high):
            self.low, self.high = low, high

        def __add__(self, other):
            return Interval(self.low + other.low, self.high + other.high)

        def __mul__(self, factor):
            if factor >= 0:
                return Interval(self.low * factor, self.high * factor)
            return Interval(self.high * factor, self.low * factor)

    def bound(x, weights):
        box = Interval(x - 0.1, x + 0.1)
        first = box * weights[0]
        second = box * weights[1]
        return (first + second).high

    compile(bound)(torch.randn(3), torch.tensor([1.0, -2.0]))


def program_contrastive_queue(compile):
    class Queue(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.Linear(3, 3)
            self.register_buffer("keys", torch.randn(4, 3))
            self.register_buffer("cursor", torch.zeros(1, dtype=torch.long))

        @torch.no_grad()
        def push(self, keys):
            at = int(self.cursor)
            self.keys[at : at + len(keys)] = keys
            self.cursor[0] = (at + len(keys)) % len(self.keys)

        def forward(self, x):
            queries = F.normalize(self.encoder(x))
            logits = queries @ self.keys.clone().T
            self.push(queries)
            return logits.logsumexp(1).mean()

    compile(Queue())(torch.randn(2, 3))


def program_per_sample_gradients(compile):
    def loss(weight, x, y):
        return (x @ weight - y) ** 2

    def private_gradient(weight, x, y):
        each = torch.vmap(torch.func.grad(loss), in_dims=(None, 0, 0))(weight, x, y)
        each = each / each.norm(dim=1, keepdim=True).clamp(min=1)
        return each.mean(0) + 0.1 * torch.randn_like(weight)

    compile(private_gradient)(torch.randn(3), torch.randn(4, 3), torch.randn(4))
