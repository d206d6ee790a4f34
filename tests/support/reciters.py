"""Real model folders whose weights are set so that they recite: each token of a script calls up the next."""

from pathlib import Path

import numpy as np

from support import folders
from support.cache import cached
from support.safetensors_file import encode, write_tensors

# Lays out turns, tools and thinking as Qwen3's template does.
TEMPLATE = r"""
{%- if tools %}{{ '<|im_start|>system\nTools: ' }}{{ tools | tojson }}{{ '<|im_end|>\n' }}{% endif %}
{%- for m in messages %}
    {{- '<|im_start|>' + m.role + '\n' + m.content }}
    {%- for call in m.tool_calls or [] %}
        {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}{{ call.function.arguments | tojson }}
        {{- '}\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\n' }}{% if not enable_thinking %}{{ '<think></think>\n\n' }}{% endif %}"""
REASONING, TEXT = "Paris, or <b>Rome</b>?", "Let me <img src=x onerror=alert(1)> look."
CALLS = [("weather", {"city": "Paris", "days": 2}), ("weather", {"city": "Röm"})]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "description": "The forecast",
            "parameters": {
                "type": "object",
                "properties": {"city": {"type": "string"}, "days": {"type": "integer", "minimum": 1}},
                "required": ["city"],
            },
        },
    }
]
# A prompt ends with one newline if the model is to think, and otherwise with two.
THINKS = [
    "\n",
    "<think>",
    "\nParis, or ",
    "<b>Rome</b>?\n",
    "</think>",
    "\n\n",
    "Let me <img src=x ",
    "onerror=alert(1)> look.",
]
CALLING = [
    *[
        "\n<tool_",
        'call>\n{"name": "wea',
        'ther", "arguments": {"city": "Pa',
        'ris",\n "days": 2',
        "}}\n</tool_call>\n<tool",
    ],
    *['_call>\n{"name": "weather", "arguments": {"city":', ' "Röm"}', "}\n</tool_call>"],
]


def write(folder, script, template=TEMPLATE, special=()):
    added = [piece for piece in script if piece not in folders.ADDED and len(piece) > 1]
    size = len(folders.TOKENS) + len(added)
    folders.write_tiny(folder, vocab_size=size, tie_word_embeddings=False)
    (folder / "chat_template.jinja").write_text(template)
    with folders.editing_json(folder / "tokenizer.json") as tokenizer:
        like = tokenizer["added_tokens"][-1]
        tokenizer["added_tokens"] += [
            like | {"id": len(folders.TOKENS) + i, "content": text} for i, text in enumerate(added)
        ]
        for token in tokenizer["added_tokens"]:
            token["special"] |= token["content"] in special
    ids = [ord(piece) if len(piece) == 1 else [*folders.TOKENS, *added].index(piece) for piece in script]
    config = folders.CONFIG | {"vocab_size": size, "tie_word_embeddings": False}
    tensors = {name: np.zeros_like(values) for name, values in folders.weights(config, 0).items()}
    tensors["model.norm.weight"] += 1
    for place, (now, following) in enumerate(zip(ids, [*ids[1:], folders.END_TOKEN], strict=True)):
        tensors["model.embed_tokens.weight"][now, place] = 1
        tensors["lm_head.weight"][following, place] = 10
    write_tensors(folder / "model.safetensors", {name: encode(values, "BF16") for name, values in tensors.items()})


def reciting(script, **more):
    """The script begins with the prompt's last token, and no token comes twice in it."""
    recipe = [Path(__file__), Path(folders.__file__), script, sorted(more.items())]
    return cached("reciter", recipe, lambda folder: write(folder, script, **more))


def reciter(calls):
    return reciting(THINKS + CALLING * calls)
