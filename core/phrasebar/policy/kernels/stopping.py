"""Where a phrase stops. It goes by the base model and the advice, so the weights never change it.

A phrase's reach is the probability of all its words after the first: for each, the base model's,
or an adviser's if that is higher. The word that takes the reach under the threshold has been
drawn, and is logged, but is not shown.
"""

import math
from typing import NamedTuple

import numpy as np

from phrasebar.cache import cached_per_object
from phrasebar.compiled import Array, kernel
from phrasebar.ngram.model import Model
from phrasebar.ngram.trie import LN10, bound_next_words, step
from phrasebar.ngram.vocabulary import END_ID, UNKNOWN_ID
from phrasebar.policy.kernels.candidates import ENDS_SENTENCE, Workspace
from phrasebar.policy.kernels.evidence import ANY_WORD, best_score

_LOG_HALF = math.log(0.5)
_LOG_PUNCTUATION_FACTOR = math.log(2.5)


class StopRule(NamedTuple):
    log_threshold: float  # −∞ where phrases do not stop
    log10_bounds: Array  # per context, on the probability of its next word


def stop_rule(model: Model, threshold: float | None) -> StopRule:
    if not threshold:
        return StopRule(-math.inf, np.empty(0, np.float32))
    return StopRule(math.log(threshold), _bounds(model))


@cached_per_object
def _bounds(model: Model) -> Array:
    bounds = np.empty(len(model.trie.log10_backoff), np.float32)
    bound_next_words(model.trie, model.vocabulary.offered, bounds)
    return bounds


@kernel
def is_shown(workspace: Workspace, rule: StopRule, word: int, log_reach: float) -> bool:
    """For a later word. Punctuation is quick to type, so it has to be surer."""
    is_punctuation = UNKNOWN_ID < word < workspace.later_ranges[1, 0]
    return bool(log_reach >= rule.log_threshold + _LOG_PUNCTUATION_FACTOR * is_punctuation)


@kernel
def stops(
    workspace: Workspace, rule: StopRule, advice: Array, phrase: Array, state: int, log_reach: float
) -> bool:
    """After `phrase`: at the end of a sentence or a message, or if no next word could be shown."""
    if rule.log_threshold == -math.inf:
        return False
    if workspace.traits[max(phrase[-1], UNKNOWN_ID)] & ENDS_SENTENCE:
        return True
    if log_reach + best_score(advice, phrase, ANY_WORD) >= rule.log_threshold:
        return best_score(advice, phrase, END_ID) > -math.inf
    return bool(
        log_reach + LN10 * rule.log10_bounds[state] < rule.log_threshold
        or step(workspace.trie, state, END_ID)[0] > _LOG_HALF
    )
