"""Sentence embeddings from an ONNX model, kept on disk between runs."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from examples.terminal import progress
from phrasebar.atomic import replacing
from phrasebar.compiled import Array

MODEL = "Xenova/all-MiniLM-L6-v2"
FILES = ("tokenizer.json", "onnx/model_quantized.onnx")


def embed(texts: Iterable[str], model: str, cache: Path) -> dict[str, Array]:
    """A unit vector for each text. The model is a Hugging Face name, or a folder with `FILES`."""
    distinct = sorted(set(texts))
    digest = hashlib.sha256("\n".join([model, *distinct]).encode()).hexdigest()[:16]
    if not (path := cache / f"embeddings-{digest}.npy").exists():
        vectors = _run(distinct, model)
        with replacing(path) as draft, draft.open("wb") as file:
            np.save(file, vectors)
    return dict(zip(distinct, np.load(path), strict=True))


def _run(texts: list[str], model: str) -> Array:
    vocabulary, network = (
        str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)
        for name in FILES
    )
    tokenizer, options = Tokenizer.from_file(vocabulary).compile(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(network, options)
    vectors = []
    # One at a time: a quantised model's scales would let the texts of a batch affect each other.
    for text in progress(texts, "embedding"):
        ids = np.array([tokenizer.encode(text, padding=None).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        vectors.append(session.run(None, inputs)[0][0].mean(axis=0))
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
