"""A model, and its file.

The file is a magic line, the SHA-256 of all that follows, a line of JSON, and then arrays that
are used as they are. docs/formats.md has the details.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from phrasebar.atomic import replacing
from phrasebar.compiled import Array, kernel
from phrasebar.errors import ModelError
from phrasebar.ngram.english.roots import find_roots
from phrasebar.ngram.english.tags import TAGS, UNTAGGED, tag_words
from phrasebar.ngram.trie import Trie
from phrasebar.ngram.vocabulary import RESERVED, Vocabulary
from phrasebar.text.orthography import Orthography
from phrasebar.text.tokens import TOKENIZERS

FORMAT = 2
MAX_ORDER = 8
_MAGIC = b"phrasebar model "
_ALIGNMENT = 64
_DTYPES = {
    "word": "<i4",
    "log10_prob": "<f4",
    "suffix": "<i4",
    "log10_backoff": "<f4",
    "children": "<i4",
    "deficits": "<i4",
    "tags": "u1",
    "words": "u1",
    "forms": "u1",
    "roots": "u1",
}


@dataclass(frozen=True, eq=False)
class Model:
    trie: Trie
    vocabulary: Vocabulary
    version: str  # from the file's contents
    format: int

    @property
    def counts(self) -> list[int]:
        """The number of n-grams of each order."""
        starts = [1]
        while starts[-1] < len(self.trie.word):
            starts.append(int(self.trie.children[starts[-1]]))
        return np.diff(starts).tolist()

    @property
    def order(self) -> int:
        return len(self.counts)


def save_model(
    path: Path,
    trie: Trie,
    words: Sequence[str],
    forms: Sequence[str],
    blocklist: Collection[str],
    orthography: Orthography,
    english: Array,
) -> None:
    """`english` says of each word whether it is."""

    def packed(strings: Iterable[str]) -> Array:
        return np.frombuffer("\n".join(strings).encode(), np.uint8)

    fold = orthography.tokenizer.fold
    blocked = frozenset(map(fold, blocklist))
    roots = map(" ".join, find_roots(list(map(fold, words)), english, blocked))
    texts = {"words": packed(words), "forms": packed(forms), "roots": packed(roots)}
    arrays = trie._asdict() | texts | {"tags": tag_words(forms, english)}
    lengths = {name: len(arrays[name]) for name in _DTYPES}
    header = json.dumps({"lengths": lengths, "blocklist": sorted(blocked)} | orthography.to_json())
    digest = hashlib.sha256()
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(b"%b%d\n" % (_MAGIC, FORMAT))
        digest_at = file.tell()
        file.write(b" " * 64 + b"\n")
        contents = [np.ascontiguousarray(arrays[name], _DTYPES[name]).data for name in _DTYPES]
        for content in (memoryview(header.encode() + b"\n"), *contents):
            padding = bytes(-(file.tell() + content.nbytes) % _ALIGNMENT)
            for piece in (content, padding):
                file.write(piece)
                digest.update(piece)
        file.seek(digest_at)
        file.write(digest.hexdigest().encode())


def load_model(path: Path) -> Model:
    """Read a model, and check all that the kernels rely on."""
    with path.open("rb") as file:
        magic = file.readline(64)
        if not magic.startswith(_MAGIC):
            raise ModelError(f"{path} is not a model: make one with `model build` or `import`")
        if magic not in (b"%b%d\n" % (_MAGIC, version) for version in range(1, FORMAT + 1)):
            raise ModelError(f"{path} is in a model format that this release does not know")
        checksum = file.readline(65).strip()
        start = file.tell()
        # A copy, since mapping the file would crash the process if anything wrote over it.
        # Arrays this large get huge pages, which makes walks through the trie quicker.
        data = np.empty(os.fstat(file.fileno()).st_size, np.uint8)
        file.seek(0)
        file.readinto(data.data)
        file.seek(start)
        header = file.readline()
    if hashlib.sha256(data.data[start:]).hexdigest().encode() != checksum:
        raise ModelError(f"{path} is truncated or damaged: copy or build it again")
    data.flags.writeable = False
    try:
        trie, vocabulary = _read(json.loads(header), data.data, start + len(header))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ModelError(f"{path} is not a well-formed model: {error}") from error
    return Model(trie, vocabulary, checksum[:12].decode(), int(magic.removeprefix(_MAGIC)))


def _read(header: Any, view: memoryview, offset: int) -> tuple[Trie, Vocabulary]:
    """Format 1 has no roots, and of its orthography only `spaced`."""
    lengths, arrays = {"roots": 0} | header["lengths"], {}
    for name, dtype in _DTYPES.items():
        offset += -offset % _ALIGNMENT
        arrays[name] = np.frombuffer(view, dtype, lengths[name], offset)
        offset += arrays[name].nbytes
    texts = (arrays.pop(name).tobytes().decode() for name in ("words", "forms", "roots"))
    words, forms, roots = (text.split("\n") for text in texts)
    roots = roots if lengths["roots"] else [""] * len(words)
    tags = arrays.pop("tags")
    trie, orthography = Trie(**arrays), Orthography.from_json(header)
    if not (
        tuple(words[:3]) == RESERVED
        and len(words) == len(forms) == len(roots) == len(tags)
        and all(words)
        and all(forms)
        and tags.max(where=tags != UNTAGGED, initial=0) < len(TAGS)
        and orthography.casing in TOKENIZERS
        and _is_sound(trie, len(words))
    ):
        raise ValueError("its arrays disagree")
    unigrams = trie.log10_prob[1 : 1 + len(words)]
    vocabulary = Vocabulary(words, forms, tags, unigrams, header["blocklist"], roots, orthography)
    return trie, vocabulary


@kernel
def _is_sound(trie: Trie, words: int) -> bool:
    """Whether every walk through the trie stays in bounds and ends."""
    nodes, contexts = len(trie.word), len(trie.log10_backoff)
    if not (len(trie.log10_prob) == len(trie.suffix) == nodes >= contexts > 0):
        return False
    if len(trie.children) != contexts + 1 or trie.children[contexts] != nodes:
        return False
    if trie.children[0] != 1 or trie.children[1] != 1 + words:
        return False
    below, start, order = 0, 1, 0
    while start < nodes:
        order += 1
        if start > contexts or order > MAX_ORDER or not start < trie.children[start] <= nodes:
            return False
        for context in range(below, start):
            low, high = trie.children[context], trie.children[context + 1]
            if not (start <= low <= high <= nodes and abs(trie.log10_backoff[context]) < 1e3):
                return False
            previous = -1
            for node in range(low, high):
                if not (previous < trie.word[node] < words and below <= trie.suffix[node] < start):
                    return False
                if not trie.log10_prob[node] < 1e3:
                    return False
                previous = trie.word[node]
        below, start = start, trie.children[start]
    previous = 0
    for node in trie.deficits:
        if not previous < node < nodes:
            return False
        previous = node
    return True
