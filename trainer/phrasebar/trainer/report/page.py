"""The HTML report of a run. It is one file, and holds nothing that a writer typed."""

import math
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from phrasebar.atomic import replacing
from phrasebar.policy.features import FEATURES
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import parse_request
from phrasebar.policy.policy import Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.text.cursor import read_cursor
from phrasebar.text.rendering import render
from phrasebar.trainer.estimation.evaluation import Evaluation
from phrasebar.trainer.gate.decision import Verdict

_EXAMPLES = 5
_WIDTH, _HEIGHT = 560, 200


def write_report(
    folder: Path,
    lexicon: Lexicon,
    decision: str,
    reason: str,
    live: Policy,
    verdict: Verdict | None,
) -> Path:
    now = datetime.now(UTC)
    candidate = verdict.candidate if verdict else None
    examples = _examples(Sampler(lexicon, live), Sampler(lexicon, candidate)) if candidate else []
    template = Path(__file__).with_suffix(".html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        now=now,
        decision=decision,
        reason=reason,
        live=live,
        candidate=candidate,
        features=FEATURES,
        evidence=verdict.evidence if verdict else {},
        held_out=verdict and verdict.held_out,
        chart=_chart(verdict.held_out) if verdict and verdict.held_out else None,
        examples=examples,
    )
    path = folder / f"{now:%Y-%m-%d}" / f"{now:%H%M%S-%f}.html"
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")
    return path


def _examples(before: Sampler, after: Sampler) -> list[tuple[str, list[str], list[str]]]:
    """Bars of both policies, after openings that the model makes up."""
    random, vocabulary = np.random.default_rng(0), before.lexicon.vocabulary

    def phrases(sampler: Sampler, text: str, count: int, words: int) -> list[str]:
        cursor = read_cursor(text)
        if not (cursor and (parsed := parse_request(sampler.lexicon, cursor))):
            return []
        drawn = sampler.draw(parsed.query, count, words, random).visible
        forms = ([vocabulary.forms[word] for word in phrase] for phrase in drawn if phrase)
        return ["".join(texts) for _, texts, _ in render(forms, cursor, vocabulary.orthography)]

    openings = phrases(before, "", _EXAMPLES, 3)
    return [
        (text, phrases(before, text + " ", 3, 6), phrases(after, text + " ", 3, 6))
        for text in openings
    ]


def _chart(held_out: Evaluation) -> dict[str, Any] | None:
    """Coordinates for the estimates against M, which is on a log scale."""
    rows = [row for row in held_out.estimates if math.isfinite(row.bound)]
    series = {"TIP": [r.tip for r in rows], "self-normalised": [r.self_normalised for r in rows]}
    top = max(held_out.logged.value, *(point.high for line in series.values() for point in line))
    if not 0 < top < math.inf:
        return None
    xs = [_WIDTH * math.log(row.bound) / math.log(rows[-1].bound) for row in rows]

    def y(value: float) -> float:
        return round(_HEIGHT * (1 - max(value, 0) / top), 1)

    def points(values: list[float]) -> list[str]:
        return [f"{x:.1f},{y(value)}" for x, value in zip(xs, values, strict=True)]

    lines = [
        {
            "name": name,
            "end": y(line[-1].value),
            "line": " ".join(points([p.value for p in line])),
            "band": " ".join(points([p.high for p in line]) + points([p.low for p in line])[::-1]),
        }
        for name, line in series.items()
    ]
    return {
        "width": _WIDTH,
        "height": _HEIGHT,
        "lines": lines,
        "live": y(held_out.logged.value),
        "x_ticks": [(x, row.bound) for x, row in zip(xs, rows, strict=True)],
        "y_ticks": [(y(value), value) for value in (0, top / 2, top)],
    }
