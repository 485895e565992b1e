"""Images: models, detection, segmentation and augmentation."""

import math
import random

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


def images():
    return torch.randn(2, 3, 8, 8)


def boxes(count):
    corner = torch.rand(count, 2)
    return torch.cat([corner, corner + 0.5], dim=1)


def overlap(a, b):
    sides = torch.min(a[:, None, 2:], b[:, 2:]) - torch.max(a[:, None, :2], b[:, :2])
    shared = sides.clamp(min=0).prod(-1)
    return shared / (0.5 - shared)


def program_residual_block(compile):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU())
            self.excite = nn.Linear(3, 3)

        def forward(self, x):
            y = self.body(x)
            gate = self.excite(F.adaptive_avg_pool2d(y, 1).flatten(1)).sigmoid()
            return x + y * gate[..., None, None]

    compile(Block())(images())


def program_non_maximum_suppression(compile):
    def suppress(found, scores):
        order, keep = scores.argsort(descending=True), []
        while order.numel() > 0:
            keep.append(order[0].item())
            rest = order[1:]
            order = rest[overlap(found[order[:1]], found[rest])[0] < 0.5]
        return torch.tensor(keep)

    def detect(found, logits):
        scores = logits.sigmoid()
        confident = scores > 0.2
        found = found[confident]
        scores = scores[confident]
        return found[suppress(found, scores)]

    compile(detect)(boxes(5), torch.randn(5))


def program_anchor_matching(compile):
    def loss(anchors, truth, offsets):
        best, which = overlap(anchors, truth).max(1)
        positive = torch.nonzero(best > 0.1).squeeze(1)
        if len(positive) == 0:
            return offsets.sum() * 0
        target = truth[which[positive]] - anchors[positive]
        count = max((best > 0.1).sum().item(), 1)
        return F.smooth_l1_loss(offsets[positive], target, reduction="sum") / count

    compile(loss)(boxes(6), boxes(2), torch.randn(6, 4))


def program_mixup(compile):
    def mixup(x, y, alpha=0.4):
        share = np.random.beta(alpha, alpha)
        order = torch.randperm(len(x))
        return share * x + (1 - share) * x[order], y, y[order], share

    head = nn.Linear(192, 3)

    def loss(x, y):
        x, first, second, share = mixup(x, y)
        logits = head(x.flatten(1))
        return share * F.cross_entropy(logits, first) + (1 - share) * F.cross_entropy(
            logits, second
        )

    compile(loss)(images(), torch.tensor([0, 2]))


def program_random_crop_and_flip(compile):
    def augment(x):
        x = F.pad(x, (2, 2, 2, 2), mode="reflect")
        top = random.randint(0, 4)
        left = random.randint(0, 4)
        x = x[..., top : top + 8, left : left + 8]
        if random.random() < 0.5:
            x = x.flip(-1)
        return x

    compile(augment)(images())


def program_transform_pipeline(compile):
    class Jitter:
        def __call__(self, x):
            factor = torch.empty(1).uniform_(0.8, 1.2).item()
            return x * factor

    class MaybeGray:
        def __call__(self, x):
            if torch.rand(1) < 0.5:
                return x.mean(1, keepdim=True).expand_as(x)
            return x

    class Compose:
        def __init__(self, *steps):
            self.steps = steps

        def __call__(self, x):
            for step in self.steps:
                x = step(x)
            return x

    pipeline = Compose(Jitter(), MaybeGray())

    def prepare(x):
        return pipeline(x).clamp(-1, 1)

    compile(prepare)(images())


def program_mean_overlap(compile):
    def mean_iou(logits, target):
        predicted, scores = logits.argmax(1), []
        for label in target.unique():
            both = ((predicted == label) & (target == label)).sum()
            either = ((predicted == label) | (target == label)).sum()
            if either > 0:
                scores.append(both / either)
        return torch.stack(scores).mean()

    compile(mean_iou)(images(), torch.randint(3, (2, 8, 8)))


def program_unet_skip(compile):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.down, self.up = nn.Conv2d(3, 4, 3, 2), nn.Conv2d(7, 1, 1)

        def forward(self, x):
            y = self.down(x).relu()
            if y.shape[-2:] != x.shape[-2:]:
                y = F.interpolate(y, size=x.shape[-2:], mode="bilinear")
            return self.up(torch.cat([x, y], 1))

    compile(Net())(images())


def program_patch_embedding(compile):
    class Patches(nn.Module):
        def __init__(self):
            super().__init__()
            self.project = nn.Conv2d(3, 8, 4, 4)
            self.position = nn.Parameter(torch.zeros(1, 4, 8))
            self.verbose = True

        def forward(self, x):
            x = self.project(x).flatten(2).transpose(1, 2)
            side = int(math.sqrt(x.shape[1]))
            if self.verbose:
                print("patch grid", side, "by", side, "of", tuple(x.shape))
            return x + self.position

    model = nn.Sequential(Patches(), nn.LayerNorm(8))
    compile(model)(images())


def program_lazy_head(compile):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.features, self.head = nn.Conv2d(3, 2, 3), None

        def forward(self, x):
            x = self.features(x).flatten(1)
            if self.head is None:
                self.head = nn.Linear(x.shape[1], 3)
            return self.head(x)

    compile(Net())(images())


def program_signed_gradient_attack(compile):
    model = nn.Sequential(nn.Flatten(), nn.Linear(192, 3))

    def attack(x, y):
        x = x.clone().detach()
        x.requires_grad = True
        loss = F.cross_entropy(model(x), y)
        model.zero_grad()
        loss.backward()
        return (x + 0.03 * x.grad.sign()).detach()

    compile(attack)(images(), torch.tensor([0, 1]))


def program_crop_to_mask(compile):
    def bounds(mask):
        rows, columns = mask.nonzero(as_tuple=True)
        top, bottom = int(rows.min()), int(rows.max())
        left, right = int(columns.min()), int(columns.max())
        return top, bottom + 1, left, right + 1

    def crop(image):
        top, bottom, left, right = bounds(image.mean(0) > 0)
        return F.interpolate(image[None, :, top:bottom, left:right], size=(4, 4))

    compile(crop)(images()[0])


def program_peak_signal_to_noise(compile):
    def psnr(output, target):
        error = F.mse_loss(output.clamp(0, 1), target)
        if error == 0:
            return float("inf")
        return 10 * math.log10(1 / error)

    compile(psnr)(images(), images().sigmoid())


def program_heat_map(compile):
    def to_picture(activations):
        heat = activations.relu().sum(1)[0].detach().cpu().numpy()
        heat = heat - heat.min()
        if heat.max() > 0:
            heat = heat / heat.max()
        return (heat * 255).astype(np.uint8)

    compile(to_picture)(images())


def program_diffusion_sampler(compile):
    denoiser, betas = nn.Conv2d(3, 3, 1), torch.linspace(0.01, 0.2, 3)

    def step(x, t):
        x = (x - betas[t] * denoiser(x)) / (1 - betas[t]).sqrt()
        if t > 0:
            x = x + betas[t].sqrt() * torch.randn_like(x)
        return x

    @torch.no_grad()
    def sample(generator):
        x = torch.randn(1, 3, 4, 4, generator=generator)
        for t in torch.arange(2, -1, -1):
            x = step(x, t)
        return x

    compile(sample)(torch.Generator().manual_seed(0))


def program_vector_quantizer(compile):
    class Quantizer(nn.Module):
        def __init__(self):
            super().__init__()
            self.codes = nn.Parameter(torch.randn(5, 3))
            self.register_buffer("ready", torch.tensor(False))

        def forward(self, x):
            flat = x.permute(0, 2, 3, 1).reshape(-1, 3)
            if not self.ready:
                self.codes.data.copy_(flat[:5])
                self.ready.fill_(True)
            nearest = torch.cdist(flat, self.codes).argmin(1)
            usage = F.one_hot(nearest).float().mean(0)
            return flat + (self.codes[nearest] - flat).detach(), usage

    compile(Quantizer())(images())
