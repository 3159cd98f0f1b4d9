"""A Hugging Face checkpoint, read as one general kind of causal transformer."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401 - gives numpy the bfloat16 that most checkpoints use
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from phrasebar.compiled import Array
from phrasebar.errors import ModelError

FILES = ("config.json", "tokenizer.json", "model*.safetensors")

Config = dict[str, Any]


class Affine(NamedTuple):
    """A linear map, whose weight is (outputs, inputs); or a norm's gain and shift."""

    weight: Array
    bias: Array | None


class Layer(NamedTuple):
    attention_norm: Affine
    attention_in: Affine  # queries, then keys, then values
    attention_out: Affine
    mlp_norm: Affine
    mlp_in: Affine  # if gated, the gate and then what it gates
    mlp_out: Affine
    head_norms: tuple[Affine, ...] = ()  # of each head's query and key


class Shape(NamedTuple):
    """All that running a network needs to know, beside its weights."""

    layers: int
    heads: int
    key_heads: int
    head_size: int
    frequencies: list[float]  # of the rotary position embedding, if it has one
    longest: int  # in tokens
    start_token: int


class Transformer(NamedTuple):
    shape: Shape
    embedding: Array
    layers: list[Layer]
    final_norm: Affine
    head: Array
    activation: str
    epsilon: float
    is_centred: bool  # LayerNorm, and not RMSNorm
    is_parallel: bool = False  # attention and the MLP read the same input
    position_embedding: Array | None = None


class _Tensors(dict[str, Array]):
    def affine(self, *names: str) -> Affine:
        """Several linear maps of one input are joined."""
        biases = [self[f"{name}.bias"] for name in names if f"{name}.bias" in self]
        weights = [self[f"{name}.weight"] for name in names]
        return Affine(np.concatenate(weights), np.concatenate(biases) if biases else None)


def read_checkpoint(folder: Path) -> Transformer:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        if (kind := config.get("model_type")) not in ARCHITECTURES:
            raise ModelError(f"its model_type is {kind!r}; known: {', '.join(ARCHITECTURES)}")
        tensors = _Tensors()
        for path in folder.glob(FILES[-1]):
            for name, tensor in load_file(path).items():
                stem, _, rest = name.partition(".")
                tensors[rest if stem in ("model", "transformer", "gpt_neox") else name] = tensor
        if not tensors:
            raise ModelError("it has no model.safetensors")
        return ARCHITECTURES[kind](config, tensors)
    except KeyError as error:
        raise ModelError(f"it lacks {error}") from error
    except (ValueError, SafetensorError) as error:
        raise ModelError(f"it is damaged: {error}") from error


def _llama(config: Config, tensors: _Tensors) -> Transformer:
    def layer(at: str) -> Layer:
        norms = (f"{at}.self_attn.{part}_norm" for part in "qk")
        return Layer(
            tensors.affine(f"{at}.input_layernorm"),
            tensors.affine(*(f"{at}.self_attn.{part}_proj" for part in "qkv")),
            tensors.affine(f"{at}.self_attn.o_proj"),
            tensors.affine(f"{at}.post_attention_layernorm"),
            tensors.affine(f"{at}.mlp.gate_proj", f"{at}.mlp.up_proj"),
            tensors.affine(f"{at}.mlp.down_proj"),
            tuple(tensors.affine(norm) for norm in norms if f"{norm}.weight" in tensors),
        )

    shape, embedding = _rotary_shape(config), tensors["embed_tokens.weight"]
    return Transformer(
        shape,
        embedding,
        [layer(f"layers.{index}") for index in range(shape.layers)],
        tensors.affine("norm"),
        tensors.get("lm_head.weight", embedding),
        config["hidden_act"],
        config["rms_norm_eps"],
        is_centred=False,
    )


def _gpt_neox(config: Config, tensors: _Tensors) -> Transformer:
    shape = _rotary_shape(config)

    def layer(at: str) -> Layer:
        weight, bias = tensors.affine(f"{at}.attention.query_key_value")
        # Each head's query, key and value lie together.
        order = np.arange(len(weight)).reshape(shape.heads, 3, -1).swapaxes(0, 1).ravel()
        return Layer(
            tensors.affine(f"{at}.input_layernorm"),
            Affine(weight[order], None if bias is None else bias[order]),
            tensors.affine(f"{at}.attention.dense"),
            tensors.affine(f"{at}.post_attention_layernorm"),
            tensors.affine(f"{at}.mlp.dense_h_to_4h"),
            tensors.affine(f"{at}.mlp.dense_4h_to_h"),
        )

    embedding = tensors["embed_in.weight"]
    return Transformer(
        shape,
        embedding,
        [layer(f"layers.{index}") for index in range(shape.layers)],
        tensors.affine("final_layer_norm"),
        tensors.get("embed_out.weight", tensors.get("lm_head.weight", embedding)),
        config["hidden_act"],
        config["layer_norm_eps"],
        is_centred=True,
        is_parallel=config.get("use_parallel_residual", True),
    )


def _gpt2(config: Config, tensors: _Tensors) -> Transformer:
    def layer(at: str) -> Layer:
        names = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")
        parts: Any = (tensors.affine(f"{at}.{name}") for name in names)
        return Layer._make([*(Affine(weight.T, bias) for weight, bias in parts), ()])

    heads, size, positions = config["n_head"], config["n_embd"], tensors["wpe.weight"]
    return Transformer(
        Shape(config["n_layer"], heads, heads, size // heads, [], len(positions), _start(config)),
        tensors["wte.weight"],
        [layer(f"h.{index}") for index in range(config["n_layer"])],
        tensors.affine("ln_f"),
        tensors.get("lm_head.weight", tensors["wte.weight"]),
        config["activation_function"],
        config["layer_norm_epsilon"],
        is_centred=True,
        position_embedding=positions,
    )


def _rotary_shape(config: Config) -> Shape:
    heads = config["num_attention_heads"]
    size = config.get("head_dim") or config["hidden_size"] // heads
    # Releases of transformers differ in where they keep these.
    rope = config | (config.get("rope_scaling") or {}) | (config.get("rope_parameters") or {})
    turned = int(size * rope.get("partial_rotary_factor", rope.get("rotary_pct", 1)))
    base: Any = rope.get("rope_theta", rope.get("rotary_emb_base", 10_000))
    frequencies = base ** (-np.arange(0, turned, 2) / turned)
    match rope.get("rope_type", rope.get("type", "default")):
        case "llama3":  # slow waves are slowed further
            turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
            edges = rope["low_freq_factor"], rope["high_freq_factor"]
            frequencies *= np.interp(turns, edges, (1 / rope["factor"], 1))
        case other if other != "default":
            raise ModelError(f"its rope_type is {other!r}; known: default, llama3")
    return Shape(
        config["num_hidden_layers"],
        heads,
        config.get("num_key_value_heads") or heads,
        size,
        frequencies.tolist(),
        config["max_position_embeddings"],
        _start(config),
    )


def _start(config: Config) -> int:
    token = config.get("bos_token_id")
    return int(np.ravel(config["eos_token_id"] if token is None else token)[0])


ARCHITECTURES: dict[str, Callable[[Config, _Tensors], Transformer]] = {
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3"), _llama),
    "gpt_neox": _gpt_neox,
    "gpt2": _gpt2,
}
