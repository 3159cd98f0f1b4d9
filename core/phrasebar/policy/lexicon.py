"""One model's words: which of them a prefix matches, and how tickets spell them."""

from collections.abc import Iterable

from phrasebar.ngram.matching import Matcher
from phrasebar.ngram.model import Model
from phrasebar.ngram.vocabulary import END_ID, UNKNOWN_ID

PERSONAL_WORD = "<personal>"


class Lexicon:
    def __init__(self, model: Model) -> None:
        self.model, self.vocabulary = model, model.vocabulary
        self.matcher = Matcher(model.vocabulary)
        self.stored_words = [PERSONAL_WORD, *model.vocabulary.keys[1:]]  # by id
        self.context_words = max(model.order - 1, 1)

    def encode(self, stored_words: Iterable[str]) -> list[int]:
        """A word that this model lacks becomes the end mark, which is never drawn."""
        ids = self.vocabulary.ids
        return [UNKNOWN_ID if w == PERSONAL_WORD else ids.get(w) or END_ID for w in stored_words]
