"""What a timing policy goes by. All comes from the base model and the advice, not the weights."""

import math

import numpy as np

from phrasebar.cache import cached_per_object
from phrasebar.compiled import Array, entry_kernel
from phrasebar.ngram.trie import LN10
from phrasebar.ngram.vocabulary import UNKNOWN_ID
from phrasebar.policy.feature_space import FeatureSpace
from phrasebar.policy.features import BASE_WEIGHTS, TIMING_FEATURES, USED, letters
from phrasebar.policy.kernels import candidates
from phrasebar.policy.kernels.candidates import Constraints, Workspace
from phrasebar.policy.kernels.drawing import Tables, bias, build_tables, normaliser
from phrasebar.policy.kernels.evidence import best_score
from phrasebar.policy.lexicon import Lexicon

ROW = np.dtype([(name, float) for name in TIMING_FEATURES])


@cached_per_object
def base_tables(lexicon: Lexicon) -> tuple[Tables, Array]:
    """The base model as a policy, and the number of letters in each word."""
    return build_tables(FeatureSpace(lexicon), BASE_WEIGHTS), letters(lexicon.vocabulary)


@entry_kernel
def fill_features(
    workspace: Workspace,
    model: tuple[Tables, Array],
    constraints: Constraints,
    phrases: tuple[Array, Array],
    situation: tuple[int, int, int],
    rows: Array,
) -> None:
    """`reach` is the probability that a phrase's words so far are all the writer's."""
    (base, letters), (words, lengths) = model, phrases
    typed, after_accepting, passed_over = situation
    start, used = candidates.begin(workspace, constraints.context)
    size = candidates.list_first(workspace, constraints, start, used, words[:0, 0])
    total = normaliser(workspace, base, size) + 1e-300
    for slot in range(len(lengths)):
        row, first = rows[slot], words[slot, 0]
        log_base, tag, evidence, state = candidates.take(workspace, size, start, first)
        reach = min(math.exp(log_base + bias(workspace, base, first, tag, evidence)) / total, 1.0)
        first = max(first, UNKNOWN_ID)
        confidence = reach * (letters[first] > 0)
        rarity = min(-LN10 * workspace.trie.log10_prob[1 + first] / 10, 2)
        row["constant"] = 1
        row["prefix_length"] = min(typed, 5) / 5
        row["after_accepting"] = after_accepting
        row["passed_over"] = min(passed_over, 6) / 6
        row["confidence"] = confidence
        row["root_confidence"] = math.sqrt(confidence)
        row["confidence*letters_left"] = confidence * min(max(letters[first] - typed, 0), 8) / 4
        row["confidence*rarity"] = confidence * rarity
        row["confidence*no_prefix"] = confidence * (typed == 0)
        row["confidence*one_letter"] = confidence * (typed == 1)
        row["confidence*after_accepting"] = confidence * after_accepting
        row["confidence*used"] = confidence * (tag & USED > 0)
        for nth in range(2, lengths[slot] + 1):
            word = words[slot, nth - 1]
            log_base, state = candidates.advance(workspace, state, word)
            log_advised = best_score(constraints.advice, words[slot, : nth - 1], word)
            reach, word = (
                reach * min(math.exp(max(log_base, log_advised)), 1.0),
                max(word, UNKNOWN_ID),
            )
            per_word, per_letter = reach * (letters[word] > 0), reach * min(letters[word], 8) / 4
            row["reach:2"] += per_word * (nth == 2)
            row["reach:3"] += per_word * (nth == 3)
            row["reach:4"] += per_word * (nth == 4)
            row["reach:5+"] += per_word * (nth >= 5)
            row["reach:2*letters"] += per_letter * (nth == 2)
            row["reach:3+*letters"] += per_letter * (nth >= 3)
