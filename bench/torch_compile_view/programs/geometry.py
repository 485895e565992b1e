"""Images, points, rays and shapes."""

import math
import random
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


def program_farthest_points(compile):
    def sample(points, count):
        chosen, distance = [], torch.full((len(points),), math.inf)
        current = torch.randint(len(points), ())
        for _ in range(count):
            chosen.append(current)
            distance = torch.minimum(distance, (points - points[current]).norm(dim=1))
            current = distance.argmax()
        return torch.stack(chosen)

    def abstract(points):
        centres = points[sample(points - points.mean(0), 3)]
        return torch.cdist(centres, points).topk(2, largest=False).indices

    compile(abstract)(torch.randn(8, 3))


def program_volume_rendering(compile):
    field = nn.Linear(6, 4)

    def render(origins, directions):
        depths = torch.linspace(0.1, 2, 5) + torch.rand(5) * 0.1
        points = origins[:, None] + directions[:, None] * depths[:, None]
        raw = field(torch.cat([f(points * math.pi) for f in (torch.sin, torch.cos)], -1))
        alpha = 1 - torch.exp(-raw[..., 3].relu())
        weights = alpha * torch.cumprod(F.pad(1 - alpha, (1, 0), value=1.0), -1)[:, :-1]
        outputs = {"colour": (weights[..., None] * raw[..., :3]).sum(1), "weights": weights}
        for name in outputs:
            if outputs[name].isnan().any() or outputs[name].isinf().any():
                print(f"{name} is not finite")
        return outputs

    compile(render)(torch.zeros(2, 3), torch.randn(2, 3))


def program_voxel_grid(compile):
    def voxelize(points, size=0.5):
        inside = (points.abs() < 2).all(1)
        cells = (points[inside] / size).floor().long()
        cells, owner, counts = torch.unique(cells, dim=0, return_inverse=True, return_counts=True)
        sums = torch.zeros(len(cells), 3).index_add(0, owner, points[inside])
        return sums / counts[:, None]

    compile(voxelize)(torch.randn(10, 3))


def program_rigid_alignment(compile):
    def align(source, target):
        a, b = source - source.mean(0), target - target.mean(0)
        u, _, vh = torch.linalg.svd(a.T @ b)
        if torch.det(u @ vh) < 0:
            u = u * torch.tensor([1.0, 1, -1])
        return a @ u @ vh + target.mean(0)

    def register(source, target):
        for _ in range(2):
            source = align(source, target[torch.cdist(source, target).argmin(1)])
        return source

    compile(register)(torch.randn(6, 3), torch.randn(6, 3))


def program_quaternion_blend(compile):
    def slerp(a, b, t):
        cosine = (a * b).sum()
        if cosine < 0:
            b, cosine = -b, -cosine
        if cosine > 0.9995:
            return F.normalize(a + t * (b - a), dim=0)
        angle = math.acos(cosine)
        return (math.sin((1 - t) * angle) * a + math.sin(t * angle) * b) / math.sin(angle)

    compile(slerp)(*F.normalize(torch.randn(2, 4)), 0.3)


def program_optical_flow_warp(compile):
    def warp(image, flow):
        height, width = image.shape[-2:]
        rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        grid = torch.stack([columns, rows], -1) + flow.permute(0, 2, 3, 1)
        grid = 2 * grid / torch.tensor([width - 1, height - 1]) - 1
        return F.grid_sample(image, grid, align_corners=True)

    def photometric(first, second, flow):
        return (warp(second, flow) - first).abs().mean() + flow.diff(dim=-1).abs().mean()

    compile(photometric)(torch.rand(1, 3, 4, 4), torch.rand(1, 3, 4, 4), torch.randn(1, 2, 4, 4))


def program_depth_errors(compile):
    def errors(predicted, truth):
        valid = truth > 0.1
        predicted, truth = predicted[valid], truth[valid]
        predicted = predicted * truth.median() / predicted.median()
        ratio = torch.max(predicted / truth, truth / predicted)
        return SimpleNamespace(
            relative=((predicted - truth).abs() / truth).mean().item(),
            close=(ratio < 1.25).float().mean().item(),
        )

    compile(errors)(torch.rand(4, 4) + 0.1, torch.rand(4, 4))


def program_cut_and_mix(compile):
    def random_box(size, share):
        side = int(size * np.sqrt(1 - share))
        x = np.random.randint(size - side + 1)
        y = np.random.randint(size - side + 1)
        return x, y, side

    def cutmix(images):
        mixed = images.clone()
        x, y, side = random_box(images.size(-1), 0.6)
        mixed[..., y : y + side, x : x + side] = images.flip(0)[..., y : y + side, x : x + side]
        return mixed

    compile(cutmix)(torch.rand(2, 3, 8, 8))


def program_random_policy(compile):
    operations = {
        "invert": lambda x, amount: 1 - x,
        "brighten": lambda x, amount: (x + amount).clamp(0, 1),
    }

    def augment(x):
        name = random.choice(list(operations))
        x = operations[name](x, random.uniform(0, 0.3))
        turns = random.randrange(4)
        return torch.rot90(x, turns, (-2, -1))

    compile(augment)(torch.rand(3, 4, 4))


def program_feature_pyramid(compile):
    class Pyramid(nn.Module):
        def __init__(self):
            super().__init__()
            self.lateral = nn.ModuleList(nn.Conv2d(2, 2, 1) for _ in range(2))

        def forward(self, features):
            results, above = OrderedDict(), None
            for (name, x), conv in reversed(list(zip(features.items(), self.lateral, strict=True))):
                x = conv(x)
                above = x if above is None else x + F.interpolate(above, scale_factor=2)
                results[name] = above
                results.move_to_end(name, last=False)
            return results

    compile(Pyramid())({"fine": torch.randn(1, 2, 4, 4), "coarse": torch.randn(1, 2, 2, 2)})


def program_region_levels(compile):
    class Pooler(nn.Module):
        def levels(self, regions):
            assert (regions[:, 2:] > regions[:, :2]).all()
            return (regions[:, 2:] - regions[:, :2]).prod(1).log2().floor().clamp(0, 1)

        def crop(self, image, region):
            x0, y0, x1, y1 = region.long().tolist()
            return F.adaptive_max_pool2d(image[:, y0:y1, x0:x1], 1).flatten()

        def forward(self, image, regions):
            levels = self.levels(regions)
            pooled = torch.stack([self.crop(image, region) for region in regions])
            return pooled * (levels[:, None] + 1)

    compile(Pooler())(torch.randn(2, 6, 6), torch.tensor([[0.0, 0, 2, 2], [1, 1, 5, 4]]))


def program_hard_example_mining(compile):
    def mined_loss(logits, labels, ratio=2):
        losses = F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
        positives = labels.sum().long()
        hardest = (losses * (1 - labels)).topk(positives * ratio).values
        return ((losses * labels).sum() + hardest.sum()) / positives

    compile(mined_loss)(torch.randn(8), torch.tensor([1.0, 0, 0, 0, 1, 0, 0, 0]))


def program_keypoint_decoding(compile):
    def peaks(heat):
        flat = heat.flatten(1)
        score, where = flat.max(1)
        return torch.stack([where % heat.size(2), where // heat.size(2)], 1), score

    def describe(heat, names):
        points, score = peaks(heat)
        return {
            name: tuple(point.tolist())
            for name, point, s in zip(names, points, score, strict=True)
            if s > 0.5
        }

    compile(describe)(torch.rand(2, 4, 4), ["nose", "chin"])


def program_calibration_observer(compile):
    class Observer(nn.Module):
        def __init__(self):
            super().__init__()
            self.low, self.high = math.inf, -math.inf

        def forward(self, x):
            self.low = min(self.low, x.min().item())
            self.high = max(self.high, x.max().item())
            return x

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(1, 2, 3), Observer(), nn.ReLU6(), Observer())

        def forward(self, x):
            x = self.stem(x)
            return x.mean((2, 3))

    compile(Net())(torch.randn(1, 1, 5, 5))


def program_class_activation_map(compile):
    convolution, head, saved = nn.Conv2d(1, 2, 3), nn.Linear(2, 3), {}

    def explain(image):
        maps = convolution(image)
        maps.register_hook(lambda gradient: saved.update(gradient=gradient))
        scores = head(maps.mean((2, 3)))[0]
        top = scores[scores.argmax()]
        top.backward()
        weights = saved["gradient"].mean((2, 3), keepdim=True)
        return (weights * maps).sum(1).relu()

    compile(explain)(torch.randn(1, 1, 5, 5))


def program_shifted_windows(compile):
    class Windows(nn.Module):
        def __init__(self):
            super().__init__()
            self.attention = nn.MultiheadAttention(4, 2, batch_first=True)

        def forward(self, x, drop=0.1):
            side = x.size(1)
            if side % 2:
                raise ValueError(f"side {side} is odd")
            shifted = x.roll((-1, -1), (1, 2)).view(1, side // 2, 2, side // 2, 2, 4)
            windows = shifted.transpose(2, 3).reshape(-1, 4, 4)
            mixed, _ = self.attention(windows, windows, windows, need_weights=False)
            keep = windows.new_empty(len(windows), 1, 1).bernoulli_(1 - drop)
            return windows + mixed * keep / (1 - drop)

    compile(Windows())(torch.randn(1, 4, 4, 4))
