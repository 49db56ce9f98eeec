"""Writes a tiny Llama with seeded weights, as a Hugging Face folder.

usage: tiny.py FOLDER [SHARDS]

With eleven layers, the order of their names is not that of their numbers. Its heads share keys, are
not as wide as the model over their number, and have Llama 3's scaled positions.
"""

import json
import sys
from pathlib import Path

import numpy as np

LAYERS, WIDTH, FEED, HEADS, GROUPS, HEAD = 11, 64, 96, 6, 2, 16
SPECIAL = ["<|end|>", "<|user|>", "<|answer|>"]
MERGES = [["t", "h"], ["th", "e"], ["Ġ", "the"], ["i", "n"]]

printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
letters = [*map(chr, printable), *(chr(256 + it) for it in range(256 - len(printable)))]
vocabulary = [*SPECIAL, *letters, *map("".join, MERGES)]
by_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
documents = {
    "config": {
        "model_type": "llama",
        "num_hidden_layers": LAYERS,
        "hidden_size": WIDTH,
        "intermediate_size": FEED,
        "num_attention_heads": HEADS,
        "num_key_value_heads": GROUPS,
        "head_dim": HEAD,
        "max_position_embeddings": 320,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500.0,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 4.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 80,
        },
        "bos_token_id": 1,
        "eos_token_id": 0,
    },
    "tokenizer_config": {
        "bos_token": "<|user|>",
        "eos_token": "<|end|>",
        "chat_template": "{{ bos_token + messages[0].content.strip() + eos_token }}<|answer|>",
    },
    "tokenizer": {
        "version": "1.0",
        "added_tokens": [
            {"id": number, "content": it, "special": True, **flags}
            for number, it in enumerate(SPECIAL)
        ],
        "pre_tokenizer": by_bytes,
        "decoder": by_bytes,
        "model": {
            "type": "BPE",
            "vocab": {token: number for number, token in enumerate(vocabulary)},
            "merges": [" ".join(it) for it in MERGES],
        },
    },
}

layer = {
    "input_layernorm": [WIDTH],
    "self_attn.q_proj": [HEADS * HEAD, WIDTH],
    "self_attn.k_proj": [GROUPS * HEAD, WIDTH],
    "self_attn.v_proj": [GROUPS * HEAD, WIDTH],
    "self_attn.o_proj": [WIDTH, HEADS * HEAD],
    "post_attention_layernorm": [WIDTH],
    "mlp.gate_proj": [FEED, WIDTH],
    "mlp.up_proj": [FEED, WIDTH],
    "mlp.down_proj": [WIDTH, FEED],
}
shapes = {f"model.layers.{at}.{name}": it for at in range(LAYERS) for name, it in layer.items()}
shapes |= dict.fromkeys(["model.embed_tokens", "lm_head"], (len(vocabulary), WIDTH))
shapes["model.norm"] = [WIDTH]


def weights(name, shape, random):
    """As `bf16`."""
    values = random.normal(size=shape)
    spread = 1 if "embed" in name else 0.7 / np.sqrt(shape[-1])
    values = 1 + 0.2 * values if len(shape) == 1 else spread * values
    return (values.astype(np.float32).view(np.uint32) >> 16).astype("<u2").tobytes()


folder, shards = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1
folder.mkdir(parents=True)
for name, document in documents.items():
    (folder / f"{name}.json").write_text(json.dumps(document), encoding="utf-8")
random = np.random.default_rng(0)
for shard, names in enumerate(np.array_split(sorted(shapes), shards)):
    header, data = {}, b""
    for name in names:
        start, data = len(data), data + weights(name, shapes[name], random)
        place = [start, len(data)]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shapes[name], "data_offsets": place}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    (folder / f"{shard}.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
