"""Transformers, decoding and text."""

import collections
import functools
import heapq
import logging
import math
import random
import warnings
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

logger = logging.getLogger(__name__)


class TinyLM(nn.Module):
    def __init__(self, vocab=12, width=8):
        super().__init__()
        self.embed = nn.Embedding(vocab, width)
        self.head = nn.Linear(width, vocab)

    def forward(self, tokens):
        return self.head(torch.tanh(self.embed(tokens).cumsum(1)))


def program_causal_block(compile):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.qkv, self.out = nn.LayerNorm(8), nn.Linear(8, 24), nn.Linear(8, 8)

        def forward(self, x):
            batch, length, width = x.shape
            assert width % 2 == 0, f"width {width} is odd"
            parts = self.qkv(self.norm(x)).chunk(3, dim=-1)
            q, k, v = (part.view(batch, length, 2, -1).transpose(1, 2) for part in parts)
            y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            return x + self.out(y.transpose(1, 2).reshape(batch, length, width))

    compile(Block())(torch.randn(2, 4, 8))


def program_greedy_decode(compile):
    model = TinyLM()

    def generate(tokens, eos=3):
        for _ in range(4):
            following = model(tokens)[:, -1].argmax(-1, keepdim=True)
            tokens = torch.cat([tokens, following], dim=1)
            if (following == eos).all():
                break
        return tokens[0].tolist()

    compile(generate)(torch.tensor([[1, 2]]))


def program_nucleus_sampling(compile):
    def keep_top_p(logits, p):
        ordered, order = logits.sort(descending=True)
        remove = ordered.softmax(-1).cumsum(-1) > p
        remove[1:] = remove[:-1].clone()
        remove[0] = False
        logits[order[remove]] = -math.inf
        return logits

    def sample(logits, temperature=0.8):
        logits = keep_top_p(logits / temperature, 0.9)
        token = torch.multinomial(logits.softmax(-1), 1)
        return token.item()

    compile(sample)(torch.randn(12))


def program_beam_search(compile):
    model = TinyLM()

    def expand(score, tokens, width):
        scores = model(torch.tensor([tokens]))[0, -1].log_softmax(-1)
        best, which = scores.topk(width)
        gains = best.tolist()
        choices = which.tolist()
        return [(score + g, [*tokens, c]) for g, c in zip(gains, choices, strict=True)]

    def search(start):
        beams = [(0.0, [start])]
        for _ in range(2):
            candidates = []
            for score, tokens in beams:
                candidates += expand(score, tokens, 2)
            beams = heapq.nlargest(2, candidates)
        return torch.tensor(beams[0][1])

    compile(search)(1)


def program_mixture_of_experts(compile):
    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate = nn.Linear(8, 3)
            self.experts = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))

        def forward(self, x):
            weights, chosen = self.gate(x).softmax(-1).topk(2)
            out = torch.zeros_like(x)
            for index, expert in enumerate(self.experts):
                rows, slot = torch.where(chosen == index)
                if rows.numel() == 0:
                    continue
                out.index_add_(0, rows, expert(x[rows]) * weights[rows, slot, None])
            return out

    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.moe = nn.RMSNorm(8), Experts()

        def forward(self, x):
            hidden = self.moe(self.norm(x).flatten(0, 1))
            return x + hidden.view_as(x)

    compile(Layer())(torch.randn(2, 3, 8))


def program_rotary_cache(compile):
    class Rotary(nn.Module):
        def __init__(self):
            super().__init__()
            self.build(4)

        def build(self, length):
            self.length = length
            angles = torch.outer(torch.arange(length), 0.1 ** torch.arange(8.0))
            self.register_buffer("cos", angles.cos(), persistent=False)

        def forward(self, x, positions):
            needed = int(positions.max()) + 1
            if needed > self.length:
                logger.info("growing the rotary cache to %d", needed)
                self.build(needed)
            return x * self.cos[positions]

    compile(Rotary())(torch.randn(6, 8), torch.arange(6))


def program_layer_drop(compile):
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))

        def forward(self, x):
            states = ()
            for layer in self.layers:
                draw = random.uniform(0, 1)
                if self.training and draw < 0.2:
                    continue
                x = F.gelu(layer(x))
                states += (x,)
            return x, states

    compile(Encoder())(torch.randn(2, 8))


def program_attention_mask_shortcut(compile):
    def prepare_mask(mask, dtype):
        if torch.all(mask == 1):
            return None
        return (1.0 - mask[:, None, :].to(dtype)) * torch.finfo(dtype).min

    class Attention(nn.Module):
        def forward(self, x, mask, **kwargs):
            if "padding_mask" in kwargs:
                warnings.warn("padding_mask is deprecated", FutureWarning, stacklevel=2)
            bias = prepare_mask(mask, x.dtype)
            scores = x @ x.transpose(1, 2)
            if bias is not None:
                scores = scores + bias
            return scores.softmax(-1) @ x

    compile(Attention())(torch.randn(1, 3, 8), torch.tensor([[1, 1, 0]]), padding_mask=None)


def program_kv_cache(compile):
    @dataclass
    class Output:
        hidden: torch.Tensor
        cache: dict

    projection = nn.Linear(8, 16)

    def step(x, cache):
        key, value = projection(x).split(8, dim=-1)
        if "key" in cache:
            key = torch.cat([cache["key"], key])
            value = torch.cat([cache["value"], value])
        cache.update(key=key, value=value)
        return Output((x @ key.T / math.sqrt(8)).softmax(-1) @ value, cache)

    compiled, cache = compile(step), {}
    for _ in range(2):
        compiled(torch.randn(1, 8), cache)


def program_masked_lm_loss(compile):
    model = TinyLM()

    def loss(tokens):
        labels = tokens.clone()
        masked = torch.bernoulli(torch.full(tokens.shape, 0.5)).bool()
        labels[~masked] = -100
        tokens = tokens.masked_fill(masked, 0)
        logits = model(tokens)
        picked = logits[masked]
        targets = labels[masked]
        return F.cross_entropy(picked, targets)

    compile(loss)(torch.randint(1, 12, (2, 6)))


def program_lstm_tagger(compile):
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(12, 8)
            self.rnn = nn.LSTM(8, 8, batch_first=True)
            self.out = nn.Linear(8, 3)

        def forward(self, tokens, lengths):
            x = F.dropout(self.embed(tokens), 0.1)
            packed = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True)
            packed, _ = self.rnn(packed)
            x, _ = nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)
            return self.out(x)

    compile(Tagger())(torch.randint(12, (2, 4)), torch.tensor([4, 2]))


def program_alibi_slopes(compile):
    @functools.lru_cache(maxsize=8)
    def slopes(heads):
        start = 2 ** (-8 / heads)
        return [start ** (i + 1) for i in range(heads)]

    def biased(scores):
        heads, length, _ = scores.shape
        distance = torch.arange(length)[None] - torch.arange(length)[:, None]
        return (scores + torch.tensor(slopes(heads))[:, None, None] * distance).softmax(-1)

    compile(biased)(torch.randn(2, 4, 4))


def program_repetition_penalty(compile):
    def penalize(logits, history):
        logits = logits.clone()
        counts = collections.Counter(history.tolist())
        for token, count in counts.items():
            logits[token] -= 0.5 * count
        if logits.isnan().any():
            raise ValueError("the logits are not numbers")
        return logits.softmax(-1)

    compile(penalize)(torch.randn(12), torch.tensor([1, 4, 4]))


def program_trim_padding(compile):
    model = TinyLM()

    def trim(tokens):
        longest = (tokens != 0).sum(1).max()
        return tokens[:, :longest]

    def score(tokens):
        tokens = trim(tokens)
        logits = model(tokens)
        loss = F.cross_entropy(logits[:, :-1].flatten(0, 1), tokens[:, 1:].flatten())
        return math.exp(loss.item())

    compile(score)(torch.tensor([[1, 2, 3, 0], [4, 5, 0, 0]]))


def program_streaming_tokens(compile):
    model = TinyLM()

    def stream(tokens, count):
        for _ in range(count):
            token = model(tokens)[0, -1].argmax()
            tokens = torch.cat([tokens, token.view(1, 1)], 1)
            yield int(token)

    def reply(tokens):
        words = [f"w{token}" for token in stream(tokens.clamp(max=11), 3)]
        return " ".join(words)

    compile(reply)(torch.tensor([[1, 2]]))


def program_half_precision_clamp(compile):
    class FeedForward(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down = nn.Linear(8, 16), nn.Linear(16, 8)

        def forward(self, x):
            x = x + self.down(self.up(x).relu())
            if torch.isinf(x).any():
                x = x.clamp(-1e4, 1e4)
            return x

    class Stack(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList([FeedForward(), FeedForward()])

        def forward(self, x):
            for block in self.blocks:
                x = block(x)
            return x.mean(0)

    compile(Stack())(torch.randn(2, 8))
