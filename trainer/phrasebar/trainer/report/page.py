"""The HTML report of a run. It is one file, and holds no one writer's words."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from phrasebar.atomic import replacing
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import Policy
from phrasebar.store.registry import Baseline
from phrasebar.trainer.estimation.rewards import unit_of
from phrasebar.trainer.gate.comparison import Comparison
from phrasebar.trainer.gate.decision import Verdict
from phrasebar.trainer.report import charts
from phrasebar.trainer.report.changes import describe


class Summary(NamedTuple):
    decision: str
    reason: str
    live: Policy  # at the start of the run
    verdict: Verdict | None
    evidence: dict[str, Any]
    baseline: Baseline
    comparison: Comparison


def write_report(folder: Path, lexicon: Lexicon, summary: Summary) -> Path:
    now, verdict, days = datetime.now(UTC), summary.verdict, summary.comparison.days
    candidate = verdict.candidate if verdict else None
    template = Path(__file__).with_suffix(".html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        **summary._asdict(),
        now=now,
        candidate=candidate,
        reward_unit=unit_of(summary.live.reward),
        changes=candidate and describe(lexicon, summary.live, candidate),
        gain_chart=verdict and verdict.gain and charts.gain_chart(verdict.gain),
        saved_chart=charts.daily_chart({d: m.keystrokes_saved for d, m in days.items()}, False),
        difference_chart=charts.daily_chart({d: m.keystrokes_gain for d, m in days.items()}, True),
    )
    path = folder / f"{now:%Y-%m-%d}" / f"{now:%H%M%S-%f}.html"
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")
    return path
