"""A transformer as 8-bit ONNX graphs, cut at each attention.

Attention is left to attention.py, so that a batch may mix texts of any lengths without padding
or copying their caches. Stage 0 leads from tokens to the first attention, each later one from an
attention to the next, and the last to the logits.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from scipy.linalg import hadamard

from phrasebar.advisers.neural.checkpoint import Affine, Layer, Transformer
from phrasebar.compiled import Array
from phrasebar.errors import ModelError

_LARGEST_ROTATION = 64
_LEVELS = 127
_ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "silu": ("QuickGelu", {"domain": "com.microsoft", "alpha": 1.0}),
    "gelu": ("Gelu", {}),
    "relu": ("Relu", {}),
    **dict.fromkeys(
        ("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), ("Gelu", {"approximate": "tanh"})
    ),
}


def stages(model: Transformer) -> Iterator[bytes]:
    if model.activation not in _ACTIVATIONS:
        raise ModelError(
            f"its activation is {model.activation!r}; known: {', '.join(_ACTIVATIONS)}"
        )
    graph = _Graph(model, TensorProto.INT64, 1, "tokens", "positions")
    hidden = graph.lookup(model.embedding, "tokens")
    if model.position_embedding is not None:
        hidden = graph.op("Add", hidden, graph.lookup(model.position_embedding, "positions"))
    for layer in model.layers:
        yield graph.finish(hidden, graph.before_attention(layer, hidden))
        graph = _Graph(model, TensorProto.FLOAT, 2, "hidden", "attended")
        hidden = graph.after_attention(layer, "hidden", "attended")
    # What all rows share changes no probability, and would use up the range.
    head = _floats(model.head) - _floats(model.head).mean(axis=0)
    yield graph.finish(graph.linear(Affine(head, None), graph.norm(model.final_norm, hidden)))


class _Graph:
    """Values are known by name, and have a row for each token."""

    def __init__(self, model: Transformer, kind: int, rank: int, *inputs: str) -> None:
        self._model = model
        self._inputs = [helper.make_tensor_value_info(n, kind, [None] * rank) for n in inputs]
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []

    def before_attention(self, layer: Layer, hidden: str) -> str:
        joined = self.linear(layer.attention_in, self.norm(layer.attention_norm, hidden))
        if not layer.head_norms:
            return joined
        shape = self._model.shape
        edges = np.cumsum([0, shape.heads, shape.key_heads, shape.key_heads]) * shape.head_size
        parts = [self._columns(joined, edges[part], edges[part + 1]) for part in range(3)]
        for part, norm in enumerate(layer.head_norms):
            heads = self.norm(norm, self._reshape(parts[part], -1, shape.head_size))
            parts[part] = self._reshape(heads, -1, edges[part + 1] - edges[part])
        return self.op("Concat", *parts, axis=1)

    def after_attention(self, layer: Layer, hidden: str, attended: str) -> str:
        mixed = self.op("Add", hidden, self.linear(layer.attention_out, attended))
        normed = self.norm(layer.mlp_norm, hidden if self._model.is_parallel else mixed)
        wide, size = self.linear(layer.mlp_in, normed), layer.mlp_out.weight.shape[1]
        kind, settings = _ACTIVATIONS[self._model.activation]
        if len(layer.mlp_in.weight) == size:
            active = self.op(kind, wide, **settings)
        else:
            gate = self.op(kind, self._columns(wide, 0, size), **settings)
            active = self.op("Mul", gate, self._columns(wide, size, 2 * size))
        return self.op("Add", mixed, self.linear(layer.mlp_out, active))

    def linear(self, affine: Affine, values: str) -> str:
        """In integers, with a scale for each token, so that no text affects another in its batch.

        A few inputs are far larger than the rest, and would use up the range. A Hadamard rotation
        spreads them out, and the same rotation of the weights undoes it.
        """
        outputs, inputs = affine.weight.shape
        block = math.gcd(inputs, _LARGEST_ROTATION)
        rotation = (hadamard(block) / math.sqrt(block)).astype(np.float32)
        weight = (_floats(affine.weight).reshape(-1, block) @ rotation).reshape(outputs, inputs)
        steps = np.abs(weight).max(axis=1).clip(min=1e-20) / _LEVELS
        integers = np.rint(weight / steps[:, None]).astype(np.int8).T

        rotated = self.op("MatMul", self._reshape(values, -1, block), rotation)
        rotated = self._reshape(rotated, -1, inputs)
        largest = self.op("ReduceMax", self.op("Abs", rotated), np.array([1]))
        largest = self.op("Max", largest, _floats(1e-20))
        step, zero = _floats(1 / _LEVELS), np.array(_LEVELS + 1, np.uint8)
        levels = self.op("QuantizeLinear", self.op("Div", rotated, largest), step, zero)
        product = self.op(
            "MatMulIntegerToFloat", levels, integers, step, steps, zero, domain="com.microsoft"
        )
        result = self.op("Mul", product, largest)
        return result if affine.bias is None else self.op("Add", result, _floats(affine.bias))

    def norm(self, affine: Affine, values: str) -> str:
        kind = "LayerNormalization" if self._model.is_centred else "RMSNormalization"
        parameters = (_floats(part) for part in affine if part is not None)
        return self.op(kind, values, *parameters, epsilon=self._model.epsilon)

    def lookup(self, table: Array, rows: str) -> str:
        return self.op(
            "Cast", self.op("Gather", table.astype(np.float16), rows), to=TensorProto.FLOAT
        )

    def op(self, kind: str, *operands: str | Array, **attributes: Any) -> str:
        names = [o if isinstance(o, str) else self._constant(o) for o in operands]
        result = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [result], **attributes))
        return result

    def finish(self, *results: str) -> bytes:
        outputs = [helper.make_tensor_value_info(r, TensorProto.FLOAT, None) for r in results]
        graph = helper.make_graph(self._nodes, "stage", self._inputs, outputs, self._constants)
        operators = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        return bytes(
            helper.make_model(graph, opset_imports=operators, ir_version=11).SerializeToString()
        )

    def _constant(self, value: Array) -> str:
        self._constants.append(numpy_helper.from_array(value, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def _reshape(self, values: str, *shape: int) -> str:
        return self.op("Reshape", values, np.array(shape))

    def _columns(self, values: str, start: int, stop: int) -> str:
        return self.op("Slice", values, np.array([start]), np.array([stop]), np.array([1]))


def _floats(values: Array | float) -> Array:
    return np.asarray(values, np.float32)
