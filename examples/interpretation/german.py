"""Finding German verbs without a tagger, and moving them to where English has them."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import regex

from examples.interpretation.pairs import Words

_SUBJECTS = frozenset({"ich", "du", "er", "sie", "Sie", "es", "wir", "ihr", "man", "Tom", "Maria"})
_GO_WITH_VERBS = frozenset({"zu", "nicht", "nie"})
_PARTICIPLE = regex.compile(r"\p{Ll}*ge\p{Ll}{3,}(t|en)|(be|ver|er|ent|zer)\p{Ll}{3,}t|\p{Ll}+iert")


class Grammar:
    def __init__(self, sentences: Sequence[Words]) -> None:
        """A verb follows an opening pronoun, or closes a sentence after "zu" or as a participle."""
        seen = Counter(word for words in sentences for word in words)
        clues: Counter[str] = Counter()
        for words in filter(lambda words: len(words) > 2, sentences):
            if words[0] in ("ich", "du", "er", "wir", "sie", "es"):
                clues[words[1]] += 1
            if (words[-2] == "zu" and words[-1][-1] == "n") or _PARTICIPLE.fullmatch(words[-1]):
                clues[words[-1]] += 1
        self.verbs = {word for word in clues if word.islower() and clues[word] > 0.02 * seen[word]}

    def is_verb_final(self, words: Words) -> bool:
        return words[-1] in self.verbs

    def reorder(self, words: Words) -> Words:
        """Turn "ich habe es nicht gesehen" into "ich habe nicht gesehen es", and drop commas."""
        clauses = (list(clause) for comma, clause in groupby(words, ",".__eq__) if not comma)
        return tuple(word.lower() for clause in clauses for word in self._reorder_clause(clause))

    def _reorder_clause(self, words: list[str]) -> list[str]:
        moved = []
        while len(words) > 2 and words[-1] in self.verbs:
            moved.append(words.pop())
        finite = next((i for i, word in enumerate(words) if word in self.verbs), None)
        infinitive = words[-1] == "zu"
        while moved and len(words) > 1 and words[-1] in _GO_WITH_VERBS:
            moved.insert(0, words.pop())
        if finite is not None:  # after it, or after its subject if that follows
            inverted = words[0].capitalize() not in map(str.capitalize, _SUBJECTS)
            place = finite + 1 + (inverted and not _SUBJECTS.isdisjoint(words[finite + 1 :][:1]))
        elif infinitive:
            place = int(words[0] in ("um", "ohne"))
        else:  # a subordinate clause: after its subject
            subjects = (i for i, word in enumerate(words) if word in _SUBJECTS or word.istitle())
            place = 1 + next(subjects, 0)
        return words[:place] + moved + words[place:]
