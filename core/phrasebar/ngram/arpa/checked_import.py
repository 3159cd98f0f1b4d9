"""Importing an ARPA file, with KenLM as an independent check of the result."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import kenlm
import numpy as np

from phrasebar.atomic import replacing
from phrasebar.errors import ModelError
from phrasebar.ngram.arpa.convert import convert_arpa
from phrasebar.ngram.model import Model, load_model
from phrasebar.ngram.trie import LN10, ROOT, parents, score_sequence
from phrasebar.text.files import read_blocks, read_lines

_TOLERANCE = 1e-4
_PROBES = 2000
_NEVER = -99  # how ARPA files spell log10 of zero


def import_arpa(
    arpa: Path, path: Path, blocklist: Sequence[str] | None, language: str | None = None
) -> str:
    """Import a model, and say how the check went. A disagreement leaves `path` untouched."""
    with replacing(path) as draft, tempfile.NamedTemporaryFile("w", encoding="utf-8") as plain:
        # A pipe can be read only once, and KenLM's wheels read neither gzip nor a byte-order mark.
        plain.writelines(read_blocks(arpa))
        plain.flush()
        try:
            convert_arpa(read_lines(Path(plain.name)), draft, blocklist, language)
        except ModelError as error:
            raise ModelError(f"{arpa} is not a valid ARPA file: {error}") from error
        model = load_model(draft)
        try:
            reference = _load_kenlm(plain.name)
        except OSError:
            # KenLM refuses unigram models, high orders and files that lack an n-gram's prefix.
            return "not checked: KenLM cannot read this file"
        worst = max(_disagreements(model, reference))
        if not worst <= _TOLERANCE:
            raise ModelError(f"{arpa} scores differently in KenLM, by {worst:.2g} in log10")
    return f"{_PROBES:,} sequences score as in KenLM, within {worst:.1g}"


def _load_kenlm(arpa: str) -> kenlm.Model:
    config = kenlm.Config()
    config.show_progress = False
    config.arpa_complain = kenlm.ARPALoadComplain.NONE
    return kenlm.Model(arpa, config)


def _disagreements(model: Model, reference: kenlm.Model) -> Iterator[float]:
    """Score random n-grams followed by a random word, which tries matches and backoffs alike."""
    trie, words = model.trie, model.vocabulary.words
    random = np.random.default_rng(0)
    for node in random.integers(1, len(trie.word), _PROBES):
        sequence = [random.integers(len(words))]
        while node != ROOT:
            sequence.insert(0, trie.word[node])
            node = parents(trie, np.array(node))
        ours = np.empty(len(sequence))
        score_sequence(trie, np.array(sequence, np.int32), ours)
        text = " ".join(words[word] for word in sequence)
        scores = reference.full_scores(text, bos=False, eos=False)
        ours, theirs = ours / LN10, np.array([score for score, _, _ in scores])
        # The others come from a file's placeholders for zero and for an undefined backoff.
        probabilities = (ours > _NEVER) & (theirs <= 0)
        yield float(np.abs(ours - theirs).max(where=probabilities, initial=0))
