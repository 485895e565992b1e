"""Pretrained models from the Hugging Face hub, on the Vulkan device and in eager PyTorch."""

import copy
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers
import vkcompile
from timing import Row, best_time

PROMPT = "The quickest way to learn a language is"
SENTENCES = [" ".join([PROMPT] * (1 + index % 4)) for index in range(8)]
NEW_TOKENS = 32
TOLERANCE = 1e-4


def compare(name: str, model: torch.nn.Module, run: Callable[[Any], torch.Tensor]) -> Row:
    """Times `run` with the weights on the device, and checks that it gives eager's result."""
    vkcompile.reset()
    resident = vkcompile.to_device(copy.deepcopy(model), backend="vulkan")
    compiled = vkcompile.compile(resident, backend="vulkan", fullgraph=True)
    start = time.perf_counter()
    result = run(compiled).cpu()
    first = time.perf_counter() - start
    expected = run(model)
    # Tokens are integers, and must be equal.
    allowed = TOLERANCE * expected.abs().max().item() if expected.is_floating_point() else 0
    torch.testing.assert_close(result, expected, rtol=0, atol=allowed)

    ours, eager = best_time(lambda: run(compiled).cpu()), best_time(lambda: run(model))
    return Row(name, ours, f"eager {eager * 1e3:.0f} ms, first call {first:.1f} s")


def gpt2() -> Iterator[Row]:
    name = "openai-community/gpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    text = torch.randint(model.config.vocab_size, (1, 128))
    yield compare("GPT-2, 128 tokens at once", model, lambda m: m(text, use_cache=False).logits)
    options = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "pad_token_id": 0}
    yield compare(
        f"GPT-2, {NEW_TOKENS} new tokens", model, lambda m: m.generate(**prompt, **options)
    )


def minilm() -> Iterator[Row]:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batch = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    yield compare(f"MiniLM, {len(SENTENCES)} sentences", model, lambda m: m(**batch)[0])


def resnet() -> Iterator[Row]:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    image = torch.randn(1, 3, 224, 224)
    yield compare("ResNet-50, one image", model, lambda m: m(image).logits)


def rows() -> Iterator[Row]:
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    with torch.no_grad():
        for group in (gpt2, minilm, resnet):
            yield from group()
