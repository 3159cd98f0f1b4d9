from phrasebar.policy.policy import REFERENCE
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.fitting.methods import OBJECTIVES
from phrasebar.trainer.gate.decision import fit_and_judge
from phrasebar.trainer.report.page import write_report


def test_the_report_stands_alone_and_escapes_its_text(lexicon, simulate, tmp_path):
    verdict = fit_and_judge(LoggedBatch(lexicon, simulate()), REFERENCE, OBJECTIVES["paper"])
    page = write_report(tmp_path, lexicon, "published", "<script>", REFERENCE, verdict).read_text(
        "utf-8"
    )
    assert all(
        part in page
        for part in (
            "&lt;script&gt;",
            "<polyline",
            "long_word",
            "before and after",
            verdict.candidate.version,
        )
    )
    assert not any(part in page for part in ("<script", "http", "src="))
