"""Reading by_suggestion.csv, the data set of Arnold, Chang and Kalai's paper.

Each row is one phrase, with a propensity that treats slots as independent, so each becomes a
bar of its own.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from phrasebar.errors import LogError
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import parse_request
from phrasebar.policy.query import Query
from phrasebar.policy.shape import MAX_WORDS
from phrasebar.text import files, tokens
from phrasebar.trainer.logs import schema

_COLUMNS = ("context", "words", "generation_prob", "num_accepted_words", "participant_id")


@dataclass(frozen=True)
class ImportSummary:
    """rows = usable + without_propensity. Those without one are kept, but no estimate uses them."""

    rows: int
    usable: int
    without_propensity: int
    writers: int
    by_words_accepted: list[int]  # the paper's Table 1


class _Row(NamedTuple):
    writer: str
    context: str
    words: list[str]
    log_propensity: float
    accepted: int


def import_paper_log(
    path: Path, lexicon: Lexicon, encoding: str
) -> tuple[schema.Log, ImportSummary]:
    cells = files.read_columns(files.read_lines(path, encoding), _COLUMNS, path, keep_spaces=True)
    rows = [_parse(f"{path}, line {line}", *row) for line, row in cells]
    if not rows:
        raise LogError(f"{path} has no rows")
    offered: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in rows:
        offered[row.writer, row.context].append(row.words[0])

    def convert(number: int, row: _Row) -> dict[str, Any]:
        return _query(lexicon, row, offered).to_fields() | {
            "id": f"{number:09}",
            "cohort": row.writer,
            "policy_version": schema.IMPORTED,
            "model_version": schema.IMPORTED,
            "phrases": [lexicon.fold(" ".join(row.words))],
            "log_propensities": [row.log_propensity / len(row.words)] * len(row.words),
            "shown": [len(row.words)],
            "words_accepted": row.accepted,
        }

    missing = sum(math.isnan(row.log_propensity) for row in rows)
    accepted, writers = Counter(row.accepted for row in rows), len({row.writer for row in rows})
    table = [accepted[words] for words in range(max(accepted) + 1)]
    summary = ImportSummary(len(rows), len(rows) - missing, missing, writers, table)
    return schema.from_rows(convert(number, row) for number, row in enumerate(rows)), summary


def _parse(place: str, context: str, phrase: str, propensity: str, count: str, writer: str) -> _Row:
    words = phrase.split()
    try:
        # A log probability has no thousands, so a comma can only be a decimal one.
        missing = propensity.strip().lower() in ("", "na", "n/a", "null")
        log_propensity = float("nan" if missing else propensity.replace(",", ".").replace("−", "-"))
        accepted = float(count.replace(",", "."))
    except ValueError:
        raise LogError(f"{place}: {propensity[:20]!r} or {count[:20]!r} is not a number") from None
    if log_propensity > 0 or math.isinf(log_propensity):
        raise LogError(f"{place}: generation_prob must be a natural logarithm, so at most 0")
    if not (0 < len(words) <= MAX_WORDS and accepted in range(len(words) + 1)):
        raise LogError(f"{place}: {count[:20]} words accepted of a phrase of {len(words)}")
    return _Row(writer.strip(), context, words, log_propensity, int(accepted))


def _query(lexicon: Lexicon, row: _Row, offered: dict[tuple[str, str], list[str]]) -> Query:
    if cursor := lexicon.read_cursor(row.context):
        earlier = (row.context[:-cut] for cut in range(1, len(cursor.typed) + 1))
        passed_over = [word for text in earlier for word in offered.get((row.writer, text), ())]
        if parsed := parse_request(lexicon, cursor, passed_over):
            return parsed.query
    # Phrasebar would offer nothing here, and no word has this prefix.
    return Query([tokens.UNKNOWN], prefix=tokens.UNKNOWN)
