"""One model's words: which of them a prefix matches, and how tickets spell them."""

from collections.abc import Iterable

from phrasebar.cache import Cache
from phrasebar.ngram.matching import Matcher
from phrasebar.ngram.model import Model
from phrasebar.ngram.vocabulary import END_ID, UNKNOWN_ID
from phrasebar.policy.advice import MOST_ADVISED
from phrasebar.text.cursor import Cursor, read_cursor

PERSONAL_WORD = "<personal>"
PERSONAL_MARK = "<personal"  # begins it, and each advised word that the model lacks


def advised_word(number: int) -> str:
    """Stands for an advised word that the model lacks. Its id is minus its number."""
    return f"{PERSONAL_MARK}:{number}>"


_OWN_IDS = {advised_word(n): -n for n in range(MOST_ADVISED, 0, -1)} | {PERSONAL_WORD: UNKNOWN_ID}


class Lexicon:
    def __init__(self, model: Model) -> None:
        self.model, self.vocabulary = model, model.vocabulary
        self.fold = Cache(model.vocabulary.tokenizer.fold, 1).__getitem__
        self.matcher = Matcher(model.vocabulary)
        *advised, personal = _OWN_IDS
        self.stored_words = [personal, *model.vocabulary.keys[1:], *advised]  # by id, even below 0
        self.context_words = max(model.order - 1, 1)

    def read_cursor(self, before: str, after: str = "", finished: bool = False) -> Cursor | None:
        return read_cursor(before, after, finished, self.vocabulary.tokenizer)

    def encode(self, stored_words: Iterable[str]) -> list[int]:
        """A word that this model lacks becomes the end mark, which is never drawn."""
        ids = self.vocabulary.ids
        return [ids.get(word) or _OWN_IDS.get(word, END_ID) for word in stored_words]
