"""Small models of the families in `transformers`, with random weights, and inputs for them."""

import torch
import transformers as hf

VOCABULARY, LENGTH = 61, 7
_BERT = dict(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=24)
_TEXT = dict(_BERT, vocab_size=VOCABULARY, max_position_embeddings=64)
_LLAMA = dict(_TEXT, num_key_value_heads=1, head_dim=8, pad_token_id=0)
_IMAGE = dict(_BERT, image_size=16, patch_size=8)
_TOKENS = dict(vocab_size=VOCABULARY, pad_token_id=0, bos_token_id=1, eos_token_id=2)
_BART = dict(
    _TOKENS,
    d_model=16,
    decoder_start_token_id=1,
    **{
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in [("layers", 2), ("attention_heads", 2), ("ffn_dim", 24)]
    },
)


def tokens(length=LENGTH):
    return torch.randint(3, VOCABULARY, (2, length))


def padding():
    return torch.tensor([[1] * LENGTH, [1] * (LENGTH - 3) + [0] * 3])


def _text():
    return {"input_ids": tokens()}


def _image():
    return {"pixel_values": torch.randn(2, 3, 16, 16)}


def _translation():
    return {"input_ids": tokens(), "decoder_input_ids": tokens(4)}


def _speech():
    return {"input_features": torch.randn(2, 8, 12), "decoder_input_ids": tokens(4)}


# The model's class, its configuration, and a function that makes its required inputs.
FAMILIES = {
    "gpt2": (
        "GPT2LMHeadModel",
        dict(_TOKENS, n_embd=16, n_layer=2, n_head=2, n_positions=64),
        _text,
    ),
    "llama": ("LlamaForCausalLM", _LLAMA, _text),
    "bert": ("BertForMaskedLM", _TEXT, _text),
    "vit": ("ViTForImageClassification", _IMAGE, _image),
    "resnet": (
        "ResNetForImageClassification",
        dict(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]),
        _image,
    ),
    "t5": (
        "T5ForConditionalGeneration",
        dict(
            _TOKENS,
            d_model=16,
            d_kv=8,
            d_ff=24,
            num_layers=2,
            num_heads=2,
            decoder_start_token_id=0,
        ),
        _translation,
    ),
    "whisper": (
        "WhisperForConditionalGeneration",
        dict(
            _BART,
            num_mel_bins=8,
            max_source_positions=6,
            max_target_positions=64,
            suppress_tokens=None,
            begin_suppress_tokens=None,
        ),
        _speech,
    ),
    "mistral": ("MistralForCausalLM", dict(_LLAMA, sliding_window=4), _text),
    "qwen2": ("Qwen2ForCausalLM", _LLAMA, _text),
    "gemma": ("GemmaForCausalLM", _LLAMA, _text),
    "distilbert": (
        "DistilBertForMaskedLM",
        dict(vocab_size=VOCABULARY, dim=16, n_layers=2, n_heads=2, hidden_dim=24),
        _text,
    ),
    "roberta": ("RobertaForMaskedLM", _TEXT, _text),
    "bart": ("BartForConditionalGeneration", dict(_BART, max_position_embeddings=64), _translation),
    "convnext": (
        "ConvNextForImageClassification",
        dict(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1]),
        _image,
    ),
    "clip": (
        "CLIPModel",
        dict(text_config=_TEXT | _TOKENS, vision_config=_IMAGE, projection_dim=8),
        lambda: _text() | _image(),
    ),
}


def build(family, **settings):
    """A model in evaluation mode, and its required inputs."""
    name, configuration, make_inputs = FAMILIES[family]
    kind = getattr(hf, name)
    torch.manual_seed(0)
    return kind(kind.config_class(**configuration | settings)).eval(), make_inputs()
