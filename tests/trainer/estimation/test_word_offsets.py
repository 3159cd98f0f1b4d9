import pytest

from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.sampler import Sampler
from phrasebar.store.pseudonyms import cohort_of
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.rewards import keystrokes_saved
from phrasebar.trainer.fitting.methods import fit_default, fit_whole
from phrasebar.trainer.logs import schema
from phrasebar.trainer.simulation.offline import Tally, with_ids
from phrasebar.trainer.simulation.typist import Passage, typist_rows


@pytest.mark.parametrize(("fans", "is_raised"), [(5, False), (100, True)])
def test_a_rare_word_rises_only_if_many_writers_take_it(lexicon, lines, random, fans, is_raised):
    """Of 500 writers, the fans each take it 1,000 times, or 5,000 times between them."""
    sampler = Sampler(lexicon, DEFAULT)

    def write(text, writer):
        rows = typist_rows(sampler, Passage(lexicon, text), random, 6, 0, Tally())
        return [row | {"cohort": cohort_of(str(writer))} for row in rows]

    rows = [row for writer in range(500) for row in write(lines[writer % 400][:40], writer)]
    for fan in range(fans):
        rows += write("hunter", fan) * (5000 // fans)
    assert (
        sum(row["words_accepted"] for row in rows if "hunter" in " ".join(row["phrases"])) >= 5000
    )
    batch = LoggedBatch(lexicon, schema.from_rows(with_ids(rows)), keystrokes_saved, DEFAULT.timing)
    words = fit_whole(batch, DEFAULT, fit_default).words
    assert any(weight > 0 for key, weight in words.items() if "hunter" in key) == is_raised
