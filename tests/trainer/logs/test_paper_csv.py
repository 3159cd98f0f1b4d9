import pytest

from phrasebar.errors import LogError
from phrasebar.trainer.logs.paper_csv import import_paper_log
from tests.support import data_file, result

PAPER = """context,words,generation_prob,num_accepted_words,participant_id
the ,soup was,-1.5,2,007
the s,salad .,,0,007
"""


def test_the_papers_csv_however_it_was_saved(lexicon, tmp_path):
    (tmp_path / "clean").write_text(PAPER)
    (tmp_path / "sheet").write_text(
        "\ufeffExport\r\n\r\n"
        + PAPER.replace(",", ";").replace("1.5", "1,5").replace("words;g", "Words;g")
        + ";;;;\r\n",
        "utf-8",
    )
    (clean, summary), (sheet, _) = (
        import_paper_log(tmp_path / name, lexicon, "utf-8") for name in ("clean", "sheet")
    )
    assert str(clean.to_pylist()) == str(sheet.to_pylist())
    assert (summary.usable, summary.without_propensity, summary.by_words_accepted) == (
        1,
        1,
        [1, 0, 1],
    )
    assert clean.select(["cohort", "passed_over"]).to_pylist()[1] == {
        "cohort": "007",
        "passed_over": "soup",
    }
    (tmp_path / "bad").write_text(PAPER.replace("-1.5", "0.2"))
    with pytest.raises(LogError, match=r"line 2: .* logarithm"):
        import_paper_log(tmp_path / "bad", lexicon, "utf-8")


def test_the_human_data_gives_table_1(model, tmp_path):
    summary = result(
        "log",
        "import",
        data_file("human/by_suggestion.csv.gz"),
        "--model",
        model,
        "-o",
        tmp_path / "h.parquet",
    )
    assert summary["by_words_accepted"] == [27_859, 1397, 306, 130, 91, 68, 107]
    assert (
        result("evaluate", tmp_path / "h.parquet", "--model", model)["bars"]
        == summary["rows"] - 149
    )
