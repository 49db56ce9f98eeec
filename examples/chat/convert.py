"""Writes a Hugging Face folder of the Llama shape as a GGUF file, for the tests and the benchmark.

usage: convert.py FOLDER TYPE FILE, with a type such as F16, Q8_0 or Q4_0
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from numpy_llama import Floats, frequencies, read_safetensors

Type = gguf.GGMLQuantizationType


def interleave(matrix: Floats, heads: int) -> Floats:
    """GGUF keeps the two rows that are rotated together side by side."""
    return matrix.reshape(heads, 2, -1, matrix.shape[-1]).swapaxes(1, 2).reshape(matrix.shape)


def add_tokeniser(writer: gguf.GGUFWriter, folder: Path) -> None:
    """Only a byte-level BPE that cuts text as SmolLM's does is described rightly."""
    tokeniser = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    special = {it["content"]: it["id"] for it in tokeniser["added_tokens"]}
    numbers = tokeniser["model"]["vocab"] | special
    tokens = sorted(numbers, key=numbers.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if it in special else kinds.NORMAL for it in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
    writer.add_add_bos_token(False)


def convert(folder: Path, kind: Type, file: Path) -> None:
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    heads, groups = config["num_attention_heads"], config["num_key_value_heads"]
    head = config.get("head_dim", config["hidden_size"] // heads)
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(groups)
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_tokeniser(writer, folder)
    if config.get("rope_scaling"):
        stretches = frequencies(config | {"rope_scaling": None}, head) / frequencies(config, head)
        writer.add_tensor("rope_freqs.weight", stretches.astype(np.float32))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = read_safetensors(folder)
    last = "lm_head.weight" if "lm_head.weight" in tensors else "model.embed_tokens.weight"
    for name, values in tensors.items():
        if "q_proj" in name or "k_proj" in name:
            values = interleave(values, heads if "q_proj" in name else groups)
        # As llama.cpp's own tools do, the gains stay whole and the logits get at least eight bits.
        own = Type.F32 if values.ndim == 1 else Type.Q8_0 if name == last and kind == Type.Q4_0 else kind
        data = gguf.quantize(values.astype(np.float32), own)
        writer.add_tensor(str(names.get_name(name, [".weight"])), data, raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), gguf.GGMLQuantizationType[sys.argv[2]], Path(sys.argv[3]))
