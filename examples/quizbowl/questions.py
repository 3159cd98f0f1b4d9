"""Questions, the humans' buzzes on them, and keeping held-out questions out of training."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from phrasebar.errors import CorpusError
from phrasebar.text.files import read_lines

SHINGLE = 4  # words
EDITION_OVERLAP = 0.3


class Buzz(NamedTuple):
    position: int  # the index of the last word heard
    right: bool


class Question(NamedTuple):
    words: tuple[str, ...]
    answer: str
    tournament: str = ""
    buzzes: tuple[Buzz, ...] = ()  # the first in each room where it was played
    accepted: frozenset[str] = frozenset()  # other answers that its answer line allows

    def is_answered_by(self, guess: str) -> bool:
        return guess == self.answer or guess in self.accepted


def terms(text: str) -> list[str]:
    """Words without case or accents."""
    decomposed = unicodedata.normalize("NFKD", text).lower()
    return re.findall(r"\w+", re.sub("[\u0300-\u036f]", "", decomposed))


def read_questions(path: Path) -> list[Question]:
    questions = []
    for number, line in enumerate(read_lines(path), 1):
        try:
            questions += [_question(json.loads(line))] if line.strip() else []
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise CorpusError(f"{path}, line {number} is not a question: {error!r}") from error
    return [question for question in questions if question.answer and question.words]


def _question(record: dict[str, Any]) -> Question:
    rooms: dict[int, Buzz] = {}
    for buzz in sorted(record.get("buzzes", ()), key=lambda buzz: buzz["position"]):
        rooms.setdefault(buzz["game"], Buzz(buzz["position"], buzz["value"] > 0))
    allowed = re.sub(r"(?:prompt|reject|do not)[^;\]]*", "", record.get("answer_line", ""))
    return Question(
        tuple(record["text"].split()),
        _plain(record["page" if "page" in record else "answer"] or ""),
        record.get("set", ""),
        tuple(rooms.values()),
        frozenset(map(_plain, re.findall(r"\b(?:or|accept) (.+?)(?= or |[;\]])", allowed))),
    )


def without_editions(questions: Iterable[Question], held_out: Sequence[Question]) -> list[Question]:
    """Drop whatever may be a held-out question, reworded, cut short or with another answer line."""
    owners: dict[int, list[int]] = {}
    for index, question in enumerate(held_out):
        for shingle in _shingles(question):
            owners.setdefault(shingle, []).append(index)

    def is_edition(question: Question) -> bool:
        shingles = _shingles(question)
        # Phrases such as "for 10 points, name" belong to no question in particular.
        shared = Counter(
            i for s in shingles if len(owners.get(s, ())) <= 10 for i in owners.get(s, ())
        )
        return max(shared.values(), default=0) > EDITION_OVERLAP * len(shingles)

    return [question for question in questions if not is_edition(question)]


def _plain(title: str) -> str:
    """So that "The_Birds_(play)" and "birds" are both "bird"."""
    name = " ".join(terms(re.sub(r"_|\(.*\)", " ", title)))
    return re.sub(r"^(the|an?) |(?<=\w\w[^\Wsiu])s$", "", name)


def _shingles(question: Question) -> set[int]:
    words = terms(" ".join(question.words))
    return {hash(tuple(words[i : i + SHINGLE])) for i in range(max(1, len(words) - SHINGLE + 1))}
