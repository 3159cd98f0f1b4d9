"""Tiny checkpoints with seeded random weights, in each architecture's own layout."""

import json
import re

import numpy as np
from safetensors.numpy import save_file

from tests.corpus import PARTS, SENTENCES

_WIDTH, _WIDE, _LAYERS, _HEADS = 64, 96, 2, 4
_WORDS = sorted(set(re.findall(r"[a-z]+|[.,!?]", " ".join([*PARTS.values(), *SENTENCES]).lower())))
TOKENS = [
    "<|endoftext|>",
    "<unknown>",
    *dict.fromkeys(lead + w for word in _WORDS for w in (word, word.title()) for lead in ("", " ")),
]
_COMMON = {"vocab_size": len(TOKENS), "bos_token_id": 0, "eos_token_id": 0}
_ROTARY = _COMMON | {
    "hidden_size": _WIDTH,
    "intermediate_size": _WIDE,
    "num_hidden_layers": _LAYERS,
    "num_attention_heads": _HEADS,
    "max_position_embeddings": 128,
}
_LLAMA = _ROTARY | {
    "num_key_value_heads": 2,
    "head_dim": 16,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": True,
}
CONFIGS = {
    "llama": _LLAMA
    | {
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        }
    },
    "mistral": _LLAMA,
    "qwen2": _LLAMA,
    "qwen3": _LLAMA,
    "gpt_neox": _ROTARY | {"hidden_act": "gelu", "layer_norm_eps": 1e-5, "rotary_pct": 0.25},
    "gpt2": _COMMON
    | {"n_embd": _WIDTH, "n_inner": _WIDE, "n_layer": _LAYERS, "n_head": _HEADS}
    | {"n_positions": 128, "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5},
}


def _layout(kind):
    """Each weight's name and shape, and whether it has a bias."""
    table, norm = (len(TOKENS), _WIDTH), (_WIDTH,)
    joined, square, up, down = (
        (3 * _WIDTH, _WIDTH),
        (_WIDTH, _WIDTH),
        (_WIDE, _WIDTH),
        (_WIDTH, _WIDE),
    )
    norms = {"input_layernorm": norm, "post_attention_layernorm": norm}
    if kind == "gpt2":
        stem, biased = "transformer.h", "ln_|c_"
        whole = {
            "transformer.wte": table,
            "transformer.wpe": (128, _WIDTH),
            "transformer.ln_f": norm,
        }
        layer = {"ln_1": norm, "ln_2": norm, "attn.c_attn": joined[::-1], "attn.c_proj": square}
        layer |= {"mlp.c_fc": down, "mlp.c_proj": up}
    elif kind == "gpt_neox":
        stem, biased = "gpt_neox.layers", "layer"
        whole = {"gpt_neox.embed_in": table, "embed_out": table, "gpt_neox.final_layer_norm": norm}
        layer = norms | {"attention.query_key_value": joined, "attention.dense": square}
        layer |= {"mlp.dense_h_to_4h": up, "mlp.dense_4h_to_h": down}
    else:
        stem, biased = "model.layers", "[qkv]_proj" if kind == "qwen2" else "nothing"
        whole = {"model.embed_tokens": table, "model.norm": norm}
        layer = norms | {f"self_attn.{part}_proj": square for part in "qo"}
        layer |= {f"self_attn.{part}_proj": (32, _WIDTH) for part in "kv"}
        layer |= {"mlp.gate_proj": up, "mlp.up_proj": up, "mlp.down_proj": down}
        layer |= {f"self_attn.{part}_norm": (16,) for part in "qk" if kind == "qwen3"}
    whole |= {f"{stem}.{n}.{name}": shape for n in range(_LAYERS) for name, shape in layer.items()}
    return [(name, shape, bool(re.search(biased, name))) for name, shape in whole.items()]


def write_checkpoint(folder, kind="llama"):
    random, tensors = np.random.RandomState(0), {}  # whose stream numpy keeps fixed
    for name, shape, is_biased in _layout(kind):
        tensors[f"{name}.weight"] = random.normal(len(shape) == 1, 0.15, shape).astype("f4")
        if is_biased:
            size = shape[-1 if kind == "gpt2" else 0]
            tensors[f"{name}.bias"] = random.normal(0, 0.3, size).astype("f4")
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(CONFIGS[kind] | {"model_type": kind}))
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": 0, "content": TOKENS[0], "special": True} | flags],
        "pre_tokenizer": {
            "type": "Split",
            "pattern": {"Regex": r" ?(\w+|\S)"},
            "behavior": "Isolated",
            "invert": False,
        },
        "model": {
            "type": "WordLevel",
            "vocab": {token: number for number, token in enumerate(TOKENS)},
            "unk_token": TOKENS[1],
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder
