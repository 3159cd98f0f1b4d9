"""Limits on a fitted policy: it must go on exploring, and stay where the log can judge it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import LM_RANGE, Policy
from phrasebar.policy.query import Query
from phrasebar.policy.rescorer import encode_queries
from phrasebar.policy.sampler import Sampler
from phrasebar.policy.shape import DEFAULT_SLOTS, DEFAULT_WORDS
from phrasebar.trainer import thresholds
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.estimators import effective_size
from phrasebar.trainer.estimation.importance_weights import WEIGHTINGS, truncated
from phrasebar.trainer.thresholds import EXPLORATION_FLOOR, M

_PROBES = 1000


def project(
    batch: LoggedBatch, parent: Policy, fits: Array, allows: Callable[[Policy], bool]
) -> Array:
    """Move fits, one per row, towards the parent until their mean explores and is allowed.

    The limits go by what was drawn, not by what was accepted, so they may see held-out bars.
    """
    policy, start = partial(batch.space.policy, parent), batch.space.vector(parent)
    fits = fits * _softening(batch, policy(fits.mean(axis=0)))
    step = fits.mean(axis=0) - start
    share = _allowed_share(lambda share: allows(policy(start + share * step)))
    if share == 1:
        return fits
    for shorter in (1, 0.9, 0.75, 0.5):  # softening can take it past the limit again
        stepped = start + shorter * share * (fits - start)
        factor = _softening(batch, policy(stepped.mean(axis=0)))
        if factor == 1 or allows(policy(factor * stepped.mean(axis=0))):
            break
    return np.asarray(factor * stepped)


def exploration(batch: LoggedBatch, policy: Policy) -> float:
    """Mean −ln p per word, for full bars drawn after the log's contexts."""
    sampler, random = Sampler(batch.lexicon, policy), np.random.default_rng(0)
    contexts = batch.columns.context[random.integers(len(batch), size=_PROBES)]
    queries = encode_queries(batch.lexicon, (Query(context.split()) for context in contexts))
    counts, lengths = np.full(_PROBES, DEFAULT_SLOTS), np.full(_PROBES, DEFAULT_WORDS)
    _, drawn, _ = sampler.draw_many(queries, counts, lengths, random)
    return float(-drawn.sum() / max(len(drawn), 1))


def _softening(batch: LoggedBatch, policy: Policy) -> float:
    """The factor on all weights that lifts exploration to the floor."""
    factor, lowest = 1.0, LM_RANGE[0] / policy.weights["lm"]
    while True:
        nats = exploration(batch, batch.space.policy(policy, factor * batch.space.vector(policy)))
        if nats >= EXPLORATION_FLOOR or factor <= lowest:
            return factor
        factor = max(factor * max(0.97 * nats / EXPLORATION_FLOOR, 0.5), lowest)


def coverage_limit(
    batch: LoggedBatch, sample_weight: Array, parent: Policy
) -> Callable[[Policy], bool]:
    """Whether enough of a policy's phrases are within M of the log, beside the parent's."""
    row_weight = sample_weight[batch.bar]
    needed = max(
        thresholds.FEWEST_EFFECTIVE, thresholds.SMALLEST_EFFECTIVE_SHARE * row_weight.sum()
    )

    def measure(policy: Policy) -> tuple[float, float]:
        ratios = batch.ratios_of(policy)
        phrase, usual = (
            row_weight * truncated(WEIGHTINGS[name].of_phrases(batch, ratios), M)
            for name in ("phrase", thresholds.USUAL_WEIGHTING)
        )
        return phrase.sum(), effective_size(usual)

    least_covered = thresholds.COVERAGE * measure(parent)[0]

    def allows(policy: Policy) -> bool:
        covered, effective = measure(policy)
        return bool(covered >= least_covered and effective >= needed)

    return allows


def _allowed_share(allows: Callable[[float], bool]) -> float:
    """How much of the way from the parent to a fit is allowed, by bisection."""
    low, high, share = 0.0, 1.0, 1.0
    for _ in range(7):
        low, high = (share, high) if allows(share) else (low, share)
        if low == 1:
            break
        share = (low + high) / 2
    return low
