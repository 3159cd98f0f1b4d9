"""What a model learns of its language from the corpus, and what `language` settles."""

import numpy as np
import pytest

from phrasebar.errors import ConfigError
from phrasebar.ngram.arpa.checked_import import import_arpa
from phrasebar.ngram.arpa.convert import export_arpa
from phrasebar.ngram.build import build_model
from phrasebar.ngram.english.tags import TAGS
from phrasebar.ngram.mixing import mix_models
from phrasebar.ngram.model import load_model
from phrasebar.ngram.trie import ROOT, range_probability, step
from phrasebar.text.orthography import read_language
from tests.corpus import reviews
from tests.languages import LINES


@pytest.fixture
def built(tmp_path):
    return lambda lines, **options: build_model(lines, tmp_path / "m", **options).vocabulary


def offered(vocabulary, word):
    return vocabulary.offered[vocabulary.ids[word]]


@pytest.mark.parametrize(
    ("name", "casing"), [("tr", "turkic"), ("nl", "dutch"), ("de", "standard"), ("zh", "standard")]
)
def test_the_casing_follows_from_the_corpus(built, name, casing):
    assert built(LINES[name]).orthography[:2] == ("und", casing)


def test_the_language_settles_what_the_corpus_cannot(built):
    assert "irmak" in built(["Irmak derin."]).ids
    assert "ırmak" in built(["Irmak derin."], language="tr").ids
    assert not offered(built(["So dick."]), "dick")
    assert not offered(built(["Zq xv dick."], language="en"), "dick")


def test_a_dotted_capital_leaves_no_stray_dot_in_another_language(built):
    assert "İzmir" in built([*reviews(20), "İzmir was fine."]).forms


def test_language_codes():
    assert set(map(read_language, ["tr", "TR", "tr-TR", "tr_CY", "tur"])) == {"tr"}
    with pytest.raises(ConfigError, match="'turkish' is not a language code"):
        read_language("turkish")


def test_english_tags_and_blocks_reach_only_english_words(built):
    vocabulary = built([*LINES["de"], *LINES["mixed"], "Well, this is the best shit.", "Ну fuck."])
    assert all(offered(vocabulary, word) for word in ("dick", "wanken", "retard"))
    assert vocabulary.blocklist == {"shit", "fuck"}
    tagged = {
        w for w, tag in zip(vocabulary.words, vocabulary.tags, strict=True) if tag < len(TAGS)
    }
    assert {"best", "."} <= tagged
    assert not {"die", "war", "hund"} & tagged


def test_ones_own_blocklist_holds_in_any_language(built):
    assert not offered(built(LINES["tr"], blocklist=["ILIK"]), "ılık")
    german = built([*LINES["de"], "Nicht diiiick, und nicht dicken."], blocklist=["dick"])
    assert [offered(german, word) for word in ("dick", "diiiick", "dicken")] == [False, False, True]
    chinese = built(LINES["zh"], blocklist=["去商店"])  # two words to the model
    assert [offered(chinese, word) for word in ("去", "商店")] == [True, False]


def test_a_careless_second_spelling_is_not_learned(built):
    lines = [line if n % 4 else line.lower() for n, line in enumerate(reviews(400))]
    assert not {"I", "Phoenix"} & set(built(lines).orthography.spellings.words)


def test_an_imported_model_has_its_language_too(tmp_path):
    export_arpa(build_model(LINES["tr"], tmp_path / "m"), tmp_path / "arpa")
    import_arpa(tmp_path / "arpa", tmp_path / "imported", None)
    vocabulary = load_model(tmp_path / "imported").vocabulary
    assert (*vocabulary.orthography[:2], vocabulary.blocklist) == ("und", "turkic", set())


def test_a_mix_keeps_each_words_spellings_and_tags(tmp_path):
    parts = [build_model(lines, tmp_path / "part") for lines in (reviews(50), LINES["de"])]
    mix_models(parts, np.array([0.7, 0.3]), tmp_path / "mixed")
    mixed = load_model(tmp_path / "mixed").vocabulary
    spellings, essen = mixed.orthography.spellings, mixed.forms[mixed.ids["essen"]]
    assert [spellings.choose(essen, [last], "", 0) for last in ("das", "wir")] == ["Essen", "essen"]
    assert [mixed.english[mixed.ids[word]] for word in ("food", "die")] == [True, False]


def test_the_probability_of_a_range_is_the_sum_over_its_words(lexicon):
    trie, ids, state = lexicon.model.trie, lexicon.vocabulary.ids, ROOT
    for word in ("the", "food", "was"):
        state = step(trie, state, ids[word])[1]
        for first, stop in ((3, len(ids)), (ids["good"], ids["soup"]), (9, 9)):
            total = sum(np.exp(step(trie, state, w)[0]) for w in range(first, stop))
            assert range_probability(trie, state, first, stop) == pytest.approx(total, rel=1e-5)
