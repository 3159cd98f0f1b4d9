import numpy as np
import pytest

from phrasebar.policy.policy import Timing
from phrasebar.policy.presets import DEFAULT
from phrasebar.store.registry import Baseline
from phrasebar.trainer.estimation.estimators import Interval
from phrasebar.trainer.gate.comparison import Tallies, compare
from phrasebar.trainer.gate.decision import Verdict
from phrasebar.trainer.report.page import Summary, write_report
from tests.gateway.browsers import PHONE, Chromium

CANDIDATE = DEFAULT.with_vector(DEFAULT.vector * 1.1).with_words(
    {"<3": 9, "the soup": 20, "tea": -9}
)


@pytest.fixture
def report(lexicon, random, tmp_path):
    age, cohort = np.divmod(np.arange(10 * 100), 100)
    day, bars = np.datetime64("today").astype(int) - age, np.full(1000, 50)
    saved = random.poisson(np.where(cohort < 10, 60, 66))
    comparison = compare(Tallies(day, cohort, cohort < 10, bars > 0, bars, saved / 3, saved))

    def write(decision, candidate=CANDIDATE, reason="a gain", **evidence):
        verdict = Verdict(True, reason, candidate, Interval(0.03, 0.01, 0.05), unit="taps per bar")
        summary = Summary(
            decision, reason, DEFAULT, verdict, evidence, Baseline(since_ms=1), comparison
        )
        return write_report(tmp_path, lexicon, summary)

    return write


def test_a_report_stands_alone_says_what_changed_and_escapes_its_text(report):
    page = report("canary", reason="<script>", canary_share=0.125, step=0.5).read_text("utf-8")
    said = (
        "&lt;script&gt;",
        "12.5% of writers",
        "taps per bar",
        "of the way to the fit",
        "gain, in points",
    )
    assert all(part in page for part in said)
    assert (
        page.index("Words that rose")
        < page.index("&lt;3")
        < page.index("Words that fell")
        < page.index("<li>tea")
    )
    assert (page.count("<svg"), "<script" in page, "src=" in page) == (3, False, False)


def test_a_promotion_names_the_new_policy_as_live(report):
    page = report("promoted", canary_share=0.5).read_text("utf-8")
    assert f"{DEFAULT.version}</code> was live, <code>{CANDIDATE.version}</code> now live" in page


def test_a_change_of_timing_shows_no_weights(report):
    page = report("published", DEFAULT.with_timing(Timing(stop_below=0.3))).read_text("utf-8")
    assert ("below a probability of 0.3" in page, "Weights that changed" in page) == (True, False)


def test_a_report_fits_a_phone_and_its_charts_can_be_read(report, stack):
    tab = Chromium(stack, None)
    tab.resize(PHONE)
    tab.go(report("canary", canary_share=0.5, estimator="doubly robust", bars=10**7).as_uri())
    assert tab.js("document.documentElement.scrollWidth") <= PHONE[0]
    labels = "[...document.querySelectorAll('svg text')]"
    assert min(tab.js(f"{labels}.map((text) => text.getBoundingClientRect().height)")) >= 11
