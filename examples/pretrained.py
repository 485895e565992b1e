"""Continues a prompt with GPT-2, whose weights and cache stay on the Vulkan device.

The first run downloads the model (550 MB) from the Hugging Face hub.
"""

import sys

import transformers
import vkcompile

NAME = "openai-community/gpt2"
prompt = " ".join(sys.argv[1:]) or "The quickest way to learn a language is"

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForCausalLM.from_pretrained(NAME)
model = vkcompile.compile(vkcompile.to_device(model, backend="vulkan"), backend="vulkan")

tokens = model.generate(
    **tokenizer(prompt, return_tensors="pt"), max_new_tokens=32, pad_token_id=tokenizer.eos_token_id
)
print(tokenizer.decode(tokens[0].tolist()))
print(vkcompile.report())
