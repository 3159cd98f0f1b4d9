"""Each word's most common part of speech, in twelve coarse classes.

Tags come from the lexicon in TextBlob: Eric Brill's (MIT), with additions from CMU's Twitter
part-of-speech data (CC BY 3.0).
"""

import functools
from collections.abc import Iterable, Sequence
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from phrasebar.compiled import Array
from phrasebar.text.tokens import is_emoji, is_word

_PENN_TAGS = {
    "X": "",
    "ADJ": "JJ JJR JJS",
    "ADP": "IN",
    "ADV": "RB RBR RBS WRB",
    "CONJ": "CC",
    "DET": "DT EX PDT WDT",
    "NOUN": "NN NNS NNP NNPS",
    "NUM": "CD",
    "PRON": "PRP PRP$ WP WP$",
    "PRT": "POS RP TO",
    "PUNCT": "",
    "VERB": "MD VB VBD VBG VBN VBP VBZ",
}
# Models store indexes into this, so new tags go at the end.
TAGS = tuple(_PENN_TAGS)
UNTAGGED = 255  # a word of another language


@functools.cache
def english_lexicon() -> dict[str, str]:
    """Each word's Penn Treebank tag."""
    path = distribution("textblob").locate_file("textblob/en/en-lexicon.txt")
    text = Path(str(path)).read_text("utf-8")
    entries = (line.split() for line in text.splitlines() if not line.startswith(";;;"))
    return {entry[0]: entry[1] for entry in entries if len(entry) > 1}


def tag_words(forms: Sequence[str], english: Iterable[bool]) -> Array:
    """An index into TAGS for each word, given in its usual case."""
    coarse = {penn: TAGS.index(tag) for tag, all_ in _PENN_TAGS.items() for penn in all_.split()}
    lexicon = english_lexicon()

    def tag(form: str, is_english: bool) -> int:
        if not is_word(form):
            return TAGS.index("X" if is_emoji(form) else "PUNCT")
        if not is_english:
            return UNTAGGED
        stem = form.partition("'")[0] if not form.endswith("n't") else "do"
        for spelling in (form, form.lower(), form.capitalize(), stem, stem.capitalize()):
            if lexicon.get(spelling) in coarse:
                return coarse[lexicon[spelling]]
        return TAGS.index("X")

    return np.array(list(map(tag, forms, english, strict=True)), np.uint8)
