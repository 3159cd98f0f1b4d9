import functools
import itertools

import numpy as np
import pytest

from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.sampler import Sampler
from phrasebar.store.pseudonyms import cohort_of
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.reward_model import RewardFeatures, TrainingSet
from phrasebar.trainer.estimation.rewards import keystrokes_saved
from phrasebar.trainer.estimation.word_offsets import common_keys
from phrasebar.trainer.fitting.methods import fit_default, fit_whole
from phrasebar.trainer.logs import schema
from phrasebar.trainer.simulation.offline import Tally, with_ids
from phrasebar.trainer.simulation.typist import Passage, typist_rows


def write(lexicon, text, writer, random):
    rows = typist_rows(sampler_of(lexicon), Passage(lexicon, text), random, 6, 0, Tally())
    return [row | {"cohort": cohort_of(str(writer))} for row in rows]


@functools.cache
def sampler_of(lexicon):
    return Sampler(lexicon, DEFAULT)


@pytest.fixture(scope="module")
def everyday(lexicon, lines):
    """What 500 writers type."""
    random = np.random.default_rng(0)
    return [row for n in range(500) for row in write(lexicon, lines[n % 400][:40], n, random)]


def log_of(rows):
    return schema.from_rows(with_ids(rows))


@pytest.mark.parametrize(("fans", "is_raised"), [(5, False), (100, True)])
def test_a_rare_word_rises_only_if_many_writers_take_it(lexicon, everyday, random, fans, is_raised):
    """The fans each take it 1,000 times, or 5,000 times between them."""
    rows = [
        row for n in range(fans) for row in write(lexicon, "hunter", n, random) * (5000 // fans)
    ]
    assert sum(row["words_accepted"] for row in rows) >= 5000
    batch = LoggedBatch(lexicon, log_of(everyday + rows), keystrokes_saved, DEFAULT.timing)
    words = fit_whole(batch, DEFAULT, fit_default).words
    assert any(weight > 0 for key, weight in words.items() if "hunter" in key) == is_raised


def offset_of_hunter(batch, included=True):
    batch = batch.with_words([*common_keys(batch), "hunter"])
    training = TrainingSet(RewardFeatures(batch), np.ones(len(batch)) * included)
    return training.reward_model.offsets[1 + batch.space.keys.index("hunter")]


def test_five_writers_count_for_no_more_than_five_ordinary_ones(lexicon, everyday, random):
    once = [write(lexicon, "hunter", writer, random) for writer in range(12)]
    fair, pushed = (
        offset_of_hunter(LoggedBatch(lexicon, log_of(itertools.chain(everyday, *once, *more))))
        for more in ([], once[:5] * 50)
    )
    assert 0 < pushed <= fair + 0.05


def test_words_are_counted_beyond_the_batch_but_not_for_held_out_writers(lexicon, everyday, random):
    rows = [row for writer in range(12) for row in write(lexicon, "hunter", writer, random)]
    log = log_of(everyday)
    wide = LoggedBatch(lexicon, log, wider=[log, log_of(rows)])
    others = ~np.isin(wide.columns.cohort, [row["cohort"] for row in rows])
    assert "hunter" in common_keys(wide)
    assert offset_of_hunter(wide) > 1
    assert offset_of_hunter(wide, others) <= 0
    assert offset_of_hunter(LoggedBatch(lexicon, log)) <= 0
