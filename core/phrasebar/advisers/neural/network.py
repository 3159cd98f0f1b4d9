"""A prepared network, which reads many texts at once and remembers how each began."""

import json
import zipfile
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from phrasebar.advisers.neural.attention import Batch, Pool, attend
from phrasebar.advisers.neural.checkpoint import Shape
from phrasebar.compiled import Array
from phrasebar.errors import ModelError

CACHE_BYTES = 256 << 20
_MOST_TOKENS = 384


class Text(NamedTuple):
    owner: str  # texts share a cache only within one, or its speed would tell what others wrote
    tokens: list[int]


class Network:
    """Not for two threads at once."""

    def __init__(self, prepared: Path, cache_bytes: int = CACHE_BYTES) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # more cores are better spent on more workers
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # each stage has its own
        # Or products of 8-bit numbers would overflow on processors that lack VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        try:
            with zipfile.ZipFile(prepared) as archive:
                self._shape = shape = Shape(**json.loads(archive.read("shape.json")))
                tokenizer = Tokenizer.from_str(archive.read("tokenizer.json").decode())
                self._stages = [
                    onnxruntime.InferenceSession(
                        archive.read(f"{number}.onnx"), options, ["CPUExecutionProvider"]
                    )
                    for number in range(shape.layers + 1)
                ]
        except zipfile.BadZipFile as error:
            raise ModelError(f"{prepared} is damaged: delete it, to have it made again") from error
        self._tokenizer, self.tokens_read = tokenizer.compile(), 0

        self._longest = min(shape.longest, _MOST_TOKENS)
        angles = np.outer(np.arange(self._longest), shape.frequencies)
        self._turns = np.stack([np.cos(angles), np.sin(angles)], axis=1, dtype=np.float32)
        heads = 2 * shape.key_heads
        # Python's bookkeeping takes about 300 bytes a token.
        size = cache_bytes // (shape.layers * heads * (2 * shape.head_size + 4) + 300)
        self._size = max(size, self._longest)
        self._pools = [
            Pool(
                np.empty((heads, self._size, shape.head_size), np.int16),
                np.empty((heads, self._size), np.float32),
            )
            for _ in range(shape.layers)
        ]
        # A trie: a token's slot, by its parent's slot and itself. Children are always older than
        # their parent, so the oldest entry is a leaf.
        self._slots: OrderedDict[tuple[int | str, int], int] = OrderedDict()

    def tokenize(self, text: str) -> list[int]:
        """A typed <|endoftext|> is only text."""
        encode = self._tokenizer.encode
        return list(encode(text, add_special_tokens=False, encode_special_tokens=True).ids)

    def encode(self, owner: str, text: str) -> Text:
        """Too long a text loses its start in large pieces, so that the cache is seldom missed."""
        tokens, piece = self.tokenize(text), self._longest // 2
        dropped = max(len(tokens) // piece - 1, 0) * piece
        return Text(owner, [self._shape.start_token, *tokens[dropped:]])

    def unread(self, text: Text) -> int:
        """How many tokens it would cost to read. The last is always read anew, for its logits."""
        return len(text.tokens) - len(self._find(text.owner, text.tokens[:-1]))

    def read(self, texts: Sequence[Text], budget: int) -> Array:
        """Read up to `budget` new tokens, in order. Give the next token's logits for each text
        that was finished; the rest can go on at another call."""
        slots: list[int] = []
        rows: list[tuple[int, int, int]] = []
        last_rows = []
        try:
            for owner, tokens in texts:
                if len(rows) == budget or len(slots) + len(tokens) > self._size:
                    break
                keys = self._find(owner, tokens[:-1])
                end = min(len(tokens), len(keys) + budget - len(rows))
                rows += [(tokens[at], len(slots), at) for at in range(len(keys), end)]
                slots += self._extend(owner, keys, tokens[len(keys) : end])
                if end == len(tokens):
                    last_rows.append(len(rows) - 1)
            return self._forward(np.array(slots), np.array(rows), last_rows)
        except BaseException:
            self._slots.clear()  # some were never filled
            raise

    def _find(self, owner: str, tokens: list[int]) -> list[tuple[int | str, int]]:
        """The keys of as many of the tokens as are cached."""
        keys, find = [], self._slots.get
        parent: int | str | None = owner
        for token in tokens:
            assert parent is not None
            if (parent := find(key := (parent, token))) is None:
                break
            keys.append(key)
        return keys

    def _extend(
        self, owner: str, keys: list[tuple[int | str, int]], tokens: list[int]
    ) -> list[int]:
        """Give slots to tokens that follow `keys`, and return those of the whole text."""
        cached = self._slots
        for key in keys:
            cached.move_to_end(key)  # out of reach of the evictions below
        for token in tokens:
            keys.append(key := (cached[keys[-1]] if keys else owner, token))
            if key not in cached:
                is_full = len(cached) == self._size
                cached[key] = cached.popitem(last=False)[1] if is_full else len(cached)
        for key in reversed(keys):
            cached.move_to_end(key)
        return [cached[key] for key in keys]

    def _forward(self, slots: Array, rows: Array, wanted: list[int]) -> Array:
        tokens, starts, positions = rows.T.copy()
        self.tokens_read += len(tokens)
        batch, shape = Batch(slots, starts, positions), self._shape
        attended = np.empty((len(tokens), shape.heads, shape.head_size), np.float32)
        inputs = {"tokens": tokens, "positions": positions}
        for stage, pool in zip(self._stages, self._pools, strict=False):
            hidden, joined = stage.run(None, inputs)
            attend(
                batch, joined.reshape(len(tokens), -1, shape.head_size), self._turns, pool, attended
            )
            inputs = {"hidden": hidden, "attended": attended.reshape(len(tokens), -1)}
        if not wanted:
            return np.empty((0, 0), np.float32)
        return np.asarray(self._stages[-1].run(None, {k: v[wanted] for k, v in inputs.items()})[0])
