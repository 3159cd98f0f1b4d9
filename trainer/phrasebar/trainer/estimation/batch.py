"""A log as bars, with their outcomes."""

import copy
import itertools
from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phrasebar.compiled import Array
from phrasebar.policy.feature_space import FeatureSpace
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import Policy, Timing
from phrasebar.policy.rescorer import IMPOSSIBLE, Phrases, Queries, encode_queries
from phrasebar.policy.sampler import Sampler
from phrasebar.policy.shape import MAX_WORDS
from phrasebar.policy.timing import TimingFeatures, best_lengths, probability
from phrasebar.trainer.estimation.acceptances import Acceptances
from phrasebar.trainer.estimation.bars import Bars, Drawn
from phrasebar.trainer.estimation.rewards import Reward, word_accepted
from phrasebar.trainer.logs import schema
from phrasebar.trainer.thresholds import LARGEST_COHORT_SHARE


class LoggedBatch(Bars):
    def __init__(
        self,
        lexicon: Lexicon,
        log: schema.Log,
        reward: Reward = word_accepted,
        timing: Timing | None = None,
        wider: Iterable[schema.Log] | None = None,
    ) -> None:
        """`timing` is that of the policies to be scored. `wider` is a larger sample, in parts."""
        schema.check_shape(log)
        self.log, self._timing = log, timing
        self.columns = columns = schema.Columns(log)
        self.is_imported = schema.IMPORTED in pc.unique(log["policy_version"]).to_pylist()
        # Per bar. Bars with no cohort share a number.
        self.cohort = np.asarray(log["cohort"].combine_chunks().dictionary_encode().indices)

        split = pc.split_pattern(pc.list_flatten(log["phrases"]), " ")
        words, lengths = pc.list_flatten(split).combine_chunks(), _lengths(split)
        distinct, positions = words.dictionary_encode(), np.arange(lengths.max(initial=1))
        ids = np.zeros((len(lengths), len(positions)), np.int64)
        encoded = np.array(lexicon.encode(distinct.dictionary.to_pylist()), np.int64)
        ids[positions < lengths[:, None]] = encoded[np.asarray(distinct.indices)]
        phrases = Phrases(ids, lengths, _lengths(log["phrases"]))
        drawn = Drawn(phrases, columns.log_propensities, columns.shown)
        super().__init__(
            FeatureSpace(lexicon), drawn, words, log["prefix"].combine_chunks(), reward
        )

        self.first_words = ids[:, 0]
        chosen = self.slot == columns.phrase[self.bar]
        self.accepted = chosen[:, None] & (positions < columns.words_accepted[self.bar, None])
        self.rewards = self.values * self.accepted
        self._last_ratios = "", np.empty(0)
        self.acceptances = self.wider = Acceptances.of(lexicon.vocabulary, log)
        if wider:
            self.wider = Acceptances.around(lexicon.vocabulary, log, wider)

    def with_words(self, keys: Iterable[str]) -> Self:
        """The same bars, for policies that may weigh these words and pairs too."""
        if (keys := {*keys, *self.space.keys}) == set(self.space.keys):
            return self
        batch = copy.copy(self)
        batch.space = FeatureSpace(self.lexicon, keys)
        vars(batch).pop("rescorer", None)
        return batch

    def ratios_of(self, policy: Policy) -> Array:
        """ln(p / q) for each word. The batch must have the policy's words: see `with_words`."""
        if self._last_ratios[0] != policy.version:  # several checks ask about each in turn
            self._last_ratios = policy.version, self.log_ratios(self.space.vector(policy))[0]
        return self._last_ratios[1]

    @cached_property
    def queries(self) -> Queries:  # type: ignore[override]
        return encode_queries(self.lexicon, schema.queries(self.log))

    @cached_property
    def same_model(self) -> Array:
        """For each bar, whether this batch's model drew it."""
        return np.asarray(self.columns.model_version == self.lexicon.model.version)

    @cached_property
    def timing_log_ratios(self) -> Array:
        """For each bar, ln(p / q) of the lengths shown, given what was drawn."""
        columns, timing = self.columns, self._timing or Timing()
        logged = np.nan_to_num(columns.timing_probability, nan=1.0)
        if timing.costs is None and timing.stop_below:
            chances = np.isnan(columns.timing_probability).astype(float)
        elif timing.costs is None:
            chances = (self.per_bar(self.drawn.sum(axis=1) - columns.shown) == 0).astype(float)
        else:
            features, costs = TimingFeatures(self.lexicon), timing.matrix
            chances = np.empty(len(self))
            for row, bar in enumerate(schema.bars(self.log, self.lexicon)):
                seen = features.of(bar.query, bar.phrases, bar.after_accepting)
                lengths = [len(phrase) for phrase in bar.phrases]
                best = best_lengths(seen, costs, lengths)
                chances[row] = probability(bar.shown, best, lengths, timing.exploration)
        chances *= columns.stop_below == (timing.stop_below or 0)  # another rule draws other bars
        ratios = np.full(len(self), IMPOSSIBLE)
        np.log(chances / logged, where=chances > 0, out=ratios)
        return ratios

    def count_cohorts(self, included: Array) -> int:
        return len(np.unique(self.cohort[included > 0]))

    def redraw(self, sampler: Sampler, rows: Array, random: np.random.Generator) -> Bars:
        """A new bar for the request behind each of some logged ones. It may have no phrases."""
        queries, asked = self.queries.take(rows), self.columns.max_words[rows]
        longest = np.where(asked, np.minimum(asked, MAX_WORDS), self.drawn.shape[1])
        drawn = Drawn(*sampler.draw_many(queries, self.phrases[rows], longest, random))
        ids, lengths, counts = drawn.phrases
        if sampler.policy.learned_timing:
            phrases = (row[:n] for row, n in zip(ids.tolist(), lengths.tolist(), strict=True))
            choices = (
                sampler.choose_lengths(
                    old.query, [*itertools.islice(phrases, count)], old.after_accepting, random
                )
                for old, count in zip(
                    schema.bars(self.log.take(rows), self.lexicon), counts, strict=True
                )
            )
            drawn = drawn._replace(
                shown=np.array([n for choice in choices for n in choice.shown], int)
            )
        distinct, which = np.unique(
            ids[np.arange(ids.shape[1]) < lengths[:, None]], return_inverse=True
        )
        words = pa.array(
            [self.lexicon.stored_words[w] for w in distinct.tolist()], pa.string()
        ).take(which)
        bars = Bars(self.space, drawn, words, self._prefixes.take(rows), self._reward)
        bars.queries = queries
        return bars


def _lengths(lists: pa.ChunkedArray) -> Array:
    return np.asarray(pc.list_value_length(lists), np.int64)


def capped_sample_weight(cohort: Array, included: Array) -> Array:
    """A weight for each bar: 0 if left out, and below 1 if its cohort has too many."""
    bars = np.bincount(cohort, included.astype(float))
    share = max(LARGEST_COHORT_SHARE, 1.5 / max(int(np.count_nonzero(bars)), 1))
    cap = bars.max(initial=0)
    for _ in range(100):  # lowering the cap lowers the total, so go on to the fixed point
        cap = min(cap, share * np.minimum(bars, cap).sum())
    return np.asarray(included * np.minimum(1, cap / np.maximum(bars, 1))[cohort])
