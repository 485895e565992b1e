"""Unmodified `transformers` models give eager's results, wholly on the device."""

import copy
import os
import sys
import threading

import cli_harness
import model_zoo
import pytest
import torch
import vkcompile
from oracle import reasons, report
from torch.utils._pytree import tree_leaves

MAIN_FAMILIES = ["gpt2", "llama", "bert", "vit", "resnet", "t5", "whisper"]
NEW_TOKENS = 12


def assert_close(ours, eager):
    for a, b in zip(tree_leaves(ours), tree_leaves(eager), strict=True):
        if isinstance(b, torch.Tensor):
            torch.testing.assert_close(a.cpu(), b, rtol=0, atol=1e-4 * b.abs().max().item())


def assert_wholly_captured():
    assert reasons() == []
    assert report()["uncompiled"] == []
    assert [op for graph in report()["graphs"] for op in graph["host_ops"]] == []
    assert [graph["host_reason"] for graph in report()["graphs"] if graph["host_reason"]] == []


def check(model, inputs, backend):
    """Calls it twice, since a first call may install hooks or change the configuration."""
    vkcompile.reset()
    compiled = vkcompile.compile(copy.deepcopy(model), backend=backend)
    for _ in range(2):
        results = []
        for each in (compiled, model):
            torch.manual_seed(1)
            results.append(each(**inputs))
        assert_close(*results)
    assert_wholly_captured()
    return compiled, *results


def with_padding(inputs):
    return inputs | {"attention_mask": model_zoo.padding()} if "input_ids" in inputs else inputs


def with_labels(inputs):
    inputs = with_padding(inputs)
    labels = inputs.pop("decoder_input_ids", inputs.get("input_ids", torch.tensor([0, 1])))
    return inputs | {"labels": labels}


@pytest.mark.parametrize("family", model_zoo.FAMILIES)
@torch.no_grad()
def test_inference(family):
    model, inputs = model_zoo.build(family)
    check(model, with_padding(inputs), "vulkan" if family in MAIN_FAMILIES else "cpu")
    assert all(graph["kernels"] for graph in report()["graphs"])


@pytest.mark.parametrize("family", MAIN_FAMILIES)
@torch.inference_mode()
def test_hidden_states_and_attentions(family):
    model, inputs = model_zoo.build(family, attn_implementation="eager")
    extras = {} if family == "resnet" else {"output_attentions": True}
    check(model, inputs | extras | {"output_hidden_states": True}, "cpu")


@pytest.mark.parametrize("family", MAIN_FAMILIES)
def test_training_mode_with_dropout(family):
    model, inputs = model_zoo.build(family)
    check(model.train(), with_labels(inputs), "eager")


@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_dropout_on_a_device_draws_eagers_numbers(family):
    model, inputs = model_zoo.build(family)
    inputs, results = with_labels(inputs), []
    for each in (vkcompile.compile(model.train(), backend="cpu", fullgraph=True), model):
        torch.manual_seed(1)
        loss = each(**inputs).loss
        results.append([loss, torch.autograd.grad(loss, model.get_input_embeddings().weight)])
    assert_close(*results)


def test_dropout_on_resident_weights_is_no_host_op():
    model, inputs = model_zoo.build("gpt2")
    vkcompile.reset()
    compiled = vkcompile.compile(vkcompile.to_device(model.train(), backend="cpu"), backend="cpu")
    first, second = (compiled(**with_labels(inputs)).loss for _ in range(2))
    second.backward()
    assert first.item() != second.item()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
    assert_wholly_captured()


@pytest.mark.parametrize("family", MAIN_FAMILIES)
def test_gradients(family):
    model, inputs = model_zoo.build(family)
    compiled, ours, eager = check(model, with_labels(inputs), "cpu")
    gradients = []
    for each, output in [(compiled, ours), (model, eager)]:
        output.loss.backward()
        gradients.append(
            torch.cat([p.grad.flatten() for p in each.parameters() if p.grad is not None])
        )
    assert_close(*gradients)


@pytest.mark.parametrize(
    ("family", "backend", "options"),
    [
        ("gpt2", "vulkan", {}),
        ("gpt2", "eager", {"num_beams": 3}),
        ("llama", "cpu", {"do_sample": True, "top_k": 5}),
        ("llama", "cpu", {"cache_implementation": "static"}),
        ("t5", "cpu", {}),
    ],
)
def test_generation_settles_after_a_few_tokens(family, backend, options):
    model, _ = model_zoo.build(family)
    prompt = {"input_ids": model_zoo.tokens(), "attention_mask": model_zoo.padding().flip(1)}

    def generate(each):
        torch.manual_seed(1)
        lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        return each.generate(**prompt, **lengths, **options)

    def count_graphs(input_ids, scores):
        counts.append(len(report()["graphs"]))
        return scores

    expected, counts = generate(model), []
    options = options | {"logits_processor": [count_graphs]}
    vkcompile.reset()
    assert torch.equal(generate(vkcompile.compile(model, backend=backend)), expected)
    assert_wholly_captured()
    assert 0 < counts[2] == counts[-1]


def test_generation_with_a_compiled_forward_method():
    model, inputs = model_zoo.build("gpt2")
    expected = model.generate(**inputs, max_new_tokens=4)
    vkcompile.reset()
    model.forward = vkcompile.compile(model.forward, backend="eager", fullgraph=True)
    assert torch.equal(model.generate(**inputs, max_new_tokens=4), expected)
    assert sum(graph["runs"] for graph in report()["graphs"]) == 4


def test_generation_after_install(tmp_path):
    source = """
        import model_zoo, vkcompile

        for family in ("llama", "t5"):
            model, inputs = model_zoo.build(family)
            expected = model.generate(inputs["input_ids"], max_new_tokens=4)
            model.compile(backend="eager", fullgraph=True)
            vkcompile.reset()
            assert model.generate(inputs["input_ids"], max_new_tokens=4).equal(expected)
            assert vkcompile.report().graph_count == 3
    """
    path = os.pathsep.join([os.path.dirname(model_zoo.__file__), *sys.path])
    program = cli_harness.write(tmp_path, source)
    process = cli_harness.vkcompile(tmp_path, "run", program, env={"PYTHONPATH": path})
    assert process.returncode == 0, process.stderr


class Stepper(torch.nn.Module):
    def forward(self, x):
        return x + 1

    def run(self, x, between=lambda: None):
        x = self(x)
        between()
        return self(x)


def test_a_method_is_compiled_only_through_the_compiled_module():
    module, x = Stepper(), torch.zeros(2)
    compiled = vkcompile.compile(module, backend="eager")
    vkcompile.reset()
    other = threading.Thread(target=compiled.run, args=(x,))
    assert compiled.run(x, lambda: other.start() or other.join()).tolist() == [2, 2]
    with pytest.raises(ZeroDivisionError) as caught:
        compiled.run(x, lambda: 1 / 0)
    assert [entry.name for entry in caught.traceback[1:]] == ["run", "<lambda>"]
    module.run(x)
    assert sum(graph["runs"] for graph in report()["graphs"]) == 5
    vkcompile.compile(lambda: compiled.run(x), backend="eager", fullgraph=True)()
