"""A small GPT in plain PyTorch, with two of the breaks that real code has.

It tests a number that it logs inside its layer loop, and stops decoding at the end token.
"""

import json
import math

import torch
import torch.nn.functional as F
import vkcompile
from torch import Tensor, nn

VOCABULARY, CONTEXT, WIDTH, HEADS, LAYERS = 64, 32, 96, 4, 3


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, length, _ = x.shape
        parts = self.qkv(self.attention_norm(x)).chunk(3, dim=-1)
        q, k, v = (part.view(batch, length, HEADS, -1).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).reshape(batch, length, WIDTH))
        return x + self.mlp(self.mlp_norm(x))


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor, log: list[float]) -> Tensor:
        x = self.tokens(tokens) + self.positions(torch.arange(tokens.shape[1]))
        for block in self.blocks:
            x = block(x)
            log.append(x.abs().max().item())
            if not math.isfinite(log[-1]):
                raise FloatingPointError("the activations have overflowed")
        return self.head(self.norm(x[:, -1]))


@torch.no_grad()
def generate(model: GPT, tokens: Tensor, end: int) -> tuple[Tensor, Tensor, list[float]]:
    log: list[float] = []
    while True:
        logits = model(tokens, log)
        token = logits.argmax(-1, keepdim=True)
        tokens = torch.cat([tokens, token], dim=1)
        if tokens.shape[1] == CONTEXT or token == end:
            return tokens, logits, log


def main() -> None:
    torch.manual_seed(0)
    model, prompt = GPT().eval(), torch.tensor([[1, 2, 3]])
    # The weights are random, so the end token is one that this model is known to reach.
    end = int(generate(model, prompt, -1)[0][0, CONTEXT // 2])

    tokens, logits, log = vkcompile.compile(generate, backend="vulkan")(model, prompt, end)
    eager_tokens, eager_logits, eager_log = generate(model, prompt, end)

    report = vkcompile.report()
    facts = json.loads(report.to_json())
    difference = torch.cat(
        [(logits - eager_logits)[0], torch.tensor(log) - torch.tensor(eager_log)]
    )
    print(report)
    print(f"Device: {facts['device']}")
    print(f"Host ops: {sum(len(graph['host_ops']) for graph in facts['graphs'])}")
    print(f"Tokens: {tokens[0].tolist()}")
    print(f"Same tokens as eager: {torch.equal(tokens, eager_tokens)}")
    print(f"Largest difference from eager: {difference.abs().max():.1e}")


if __name__ == "__main__":
    main()
