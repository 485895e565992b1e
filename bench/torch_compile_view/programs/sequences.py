"""Translation, speech, retrieval and time series."""

import itertools
import logging
import math
import random
import re
import sys
import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

logger = logging.getLogger(__name__)


def program_teacher_forcing(compile):
    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.cell, self.out = nn.Embedding(9, 6), nn.GRUCell(6, 6), nn.Linear(6, 9)

        def forward(self, state, target, ratio=0.5):
            token, outputs = target[:, 0], []
            for t in range(1, target.size(1)):
                state = self.cell(self.embed(token), state)
                outputs.append(self.out(state))
                forced = random.random() < ratio
                token = target[:, t] if forced else outputs[-1].argmax(1)
            return torch.stack(outputs, 1)

    compile(Decoder())(torch.zeros(2, 6), torch.randint(9, (2, 4)))


def program_viterbi(compile):
    def forward_pass(emissions, transitions):
        score, pointers = emissions[0], []
        for emission in emissions[1:]:
            score, best = (score[:, None] + transitions).max(0)
            score = score + emission
            pointers.append(best)
        return score, pointers

    def decode(emissions, transitions):
        score, pointers = forward_pass(emissions, transitions)
        path = [score.argmax().item()]
        for best in reversed(pointers):
            path.append(best[path[-1]].item())
        return path[::-1]

    compile(decode)(torch.randn(4, 3), torch.randn(3, 3))


def program_collapse_repeats(compile):
    alphabet = "-abc"

    def transcribe(logits):
        best = logits.argmax(-1)
        best = torch.unique_consecutive(best)
        best = best[best != 0]
        return "".join(alphabet[i] for i in best.tolist())

    compile(transcribe)(torch.randn(8, 4))


def program_length_mask(compile):
    def sequence_mask(lengths, longest=None):
        if longest is None:
            longest = lengths.max()
        return torch.arange(longest)[None, :] < lengths[:, None]

    def mean_pool(states, lengths):
        mask = sequence_mask(lengths).unsqueeze(-1)
        return (states * mask).sum(1) / lengths[:, None]

    compile(mean_pool)(torch.randn(2, 4, 3), torch.tensor([4, 2]))


def program_stock_transformer(compile):
    class Translator(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(9, 8)
            self.layer = nn.TransformerDecoderLayer(8, 2, 8, batch_first=True)

        def forward(self, memory, target):
            mask = nn.Transformer.generate_square_subsequent_mask(target.size(1))
            x = self.embed(target) * math.sqrt(8)
            return self.layer(x, memory, tgt_mask=mask) @ self.embed.weight.T

    compile(Translator())(torch.randn(1, 3, 8), torch.randint(9, (1, 4)))


def program_speculative_acceptance(compile):
    def accept(draft, draft_p, target_p):
        ratio = (target_p / draft_p).gather(1, draft[:, None])[:, 0]
        rejected = torch.rand_like(ratio) > ratio
        count = (rejected.cumsum(0) < 1).sum()
        kept = draft[:count]
        logger.debug("accepted %d tokens", len(kept))
        return kept

    def step(draft_logits, target_logits):
        draft = draft_logits.argmax(1)
        kept = accept(draft, draft_logits.softmax(1), target_logits.softmax(1))
        return torch.cat([kept, target_logits[-1:].argmax(1)])

    compile(step)(torch.randn(3, 5), torch.randn(3, 5))


def program_tokenize_inside(compile):
    vocabulary, embed = {"the": 1, "cat": 2}, nn.EmbeddingBag(3, 4)

    def encode(text):
        words = re.findall(r"\w+", text.lower())
        unknown = [word for word in words if word not in vocabulary]
        if unknown:
            warnings.warn(f"unknown words: {unknown}", stacklevel=2)
        return embed(torch.tensor([[vocabulary.get(word, 0) for word in words]]))

    compile(encode)("The cat sat")


def program_low_rank_adapter(compile):
    @dataclass(frozen=True)
    class Settings:
        rank: int = 2
        scale: float = 1.0
        names: tuple = field(default=("a", "b"))

    class Adapted(nn.Module):
        def __init__(self):
            super().__init__()
            self.base, self.settings = nn.Linear(4, 4), Settings()
            self.down = nn.ModuleDict({name: nn.Linear(4, 2) for name in "ab"})
            self.up = nn.ModuleDict({name: nn.Linear(2, 4) for name in "ab"})

        def forward(self, x, **overrides):
            settings = replace(self.settings, **overrides)
            y = self.base(x)
            for name in settings.names:
                y = y + self.up[name](self.down[name](x)) * settings.scale / settings.rank
            return y

    compile(Adapted())(torch.randn(2, 4), scale=0.5)


def program_answer_span(compile):
    def best_span(start_logits, end_logits, words):
        start = start_logits.argmax()
        end = end_logits.argmax()
        confidence = start_logits.softmax(0)[start] * end_logits.softmax(0)[end]
        if end < start:
            return "", confidence
        return " ".join(words[start : end + 1]), confidence

    compile(best_span)(torch.tensor([0.0, 2, 1]), torch.tensor([0.0, 1, 2]), ["a", "b", "c"])


def program_packed_attention(compile):
    def attend(x, boundaries):
        lengths = (boundaries[1:] - boundaries[:-1]).tolist()
        pieces = [
            F.scaled_dot_product_attention(piece[None], piece[None], piece[None])[0]
            for piece in x.split(lengths)
        ]
        return torch.cat(pieces)

    norm = nn.LayerNorm(4)

    def block(x, boundaries):
        return x + attend(norm(x), boundaries)

    compile(block)(torch.randn(5, 4), torch.tensor([0, 2, 5]))


def program_state_space_scan(compile):
    def scan(decay, inputs):
        pairs = zip(decay.unbind(1), inputs.unbind(1), strict=True)
        states = itertools.accumulate(
            pairs, lambda h, pair: pair[0] * h + pair[1], initial=torch.zeros(2, 3)
        )
        return torch.stack(list(states)[1:], 1)

    compile(scan)(torch.rand(2, 4, 3), torch.randn(2, 4, 3))


def program_spectrogram_masking(compile):
    def mask_band(spectrum, widest):
        width = int(np.random.uniform(1, widest))
        start = np.random.randint(0, spectrum.size(0) - width)
        spectrum = spectrum.clone()
        spectrum[start : start + width] = 0
        return spectrum

    def features(spectrum):
        spectrum = spectrum.log1p()
        return mask_band(spectrum, 3) - spectrum.mean()

    compile(features)(torch.rand(8, 5))


def program_adaptive_computation(compile):
    class Ponder(nn.Module):
        def __init__(self):
            super().__init__()
            self.step, self.halt = nn.Linear(4, 4), nn.Linear(4, 1)

        def confident(self, x):
            return bool(self.halt(x).sigmoid().min() > 0.9)

        def forward(self, x):
            steps = 0
            while steps < 3 and not self.confident(x):
                x = self.step(x).tanh()
                steps += 1
            sys.stderr.write(f"{steps} steps\n")
            return x

    compile(Ponder())(torch.randn(2, 4))


def program_missing_readings(compile):
    def fill(series):
        missing = series.isnan()
        if missing.sum().item() > len(series) // 2:
            raise ValueError("too many gaps")
        series = series.clone()
        series[missing] = series[~missing].median()
        return series

    def forecast(series):
        series = fill(series)
        trend = F.avg_pool1d(series[None, None], 3, 1)[0, 0]
        return trend[-1] + (trend[-1] - trend[-2]) * torch.arange(1, 4)

    compile(forecast)(torch.tensor([1.0, math.nan, 3, 4, 5, 6]))


def program_retrieval_metrics(compile):
    def recall_at(similarity, cutoffs=(1, 2)):
        ranks = (similarity > similarity.diag()[:, None]).sum(1)
        results = {}
        for k in cutoffs:
            results[f"recall@{k}"] = (ranks < k).float().mean().item()
        results["median"] = ranks.median().item()
        return results

    def evaluate(queries, documents):
        similarity = F.normalize(queries) @ F.normalize(documents).T
        forward = recall_at(similarity)
        backward = recall_at(similarity.T)
        return forward, backward

    compile(evaluate)(torch.randn(4, 3), torch.randn(4, 3))


def program_image_tokens(compile):
    embed = nn.Embedding(9, 4)

    def merge(tokens, patches, placeholder=8):
        slots = tokens == placeholder
        assert slots.sum() == len(patches), f"expected {len(patches)} placeholders"
        if 0 in tokens:
            logger.warning("the prompt is padded")
        return embed(tokens).masked_scatter(slots[:, None], patches)

    compile(merge)(torch.tensor([1, 8, 8, 0]), torch.randn(2, 4))
