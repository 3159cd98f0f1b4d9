"""Which words writers took, and after which.

Counting needs no rescoring, so it can cover several times as many bars as a batch holds.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phrasebar.compiled import Array
from phrasebar.ngram.vocabulary import END_ID, Vocabulary
from phrasebar.trainer.logs import schema


class Acceptances(NamedTuple):
    """An entry for each bar. Words are ids, and END_ID stands for none or for an unknown one."""

    peer: Array  # a bar of the batch, of the same cohort and policy, whose weight it shares
    before: Array
    word: Array  # the first that was taken
    is_start: Array  # no letter had been typed

    @classmethod
    def of(cls, vocabulary: Vocabulary, log: schema.Log) -> Acceptances:
        """Each bar is its own peer."""
        columns, sizes = schema.Columns(log), np.asarray(pc.list_value_length(log["phrases"]))
        chosen = pc.list_flatten(log["phrases"]).take(sizes.cumsum() - sizes + columns.phrase)
        return cls(
            np.arange(len(log)),
            _ids(vocabulary, log["context"], "^.* "),
            np.where(columns.words_accepted > 0, _ids(vocabulary, chosen, " .*"), END_ID),
            np.asarray(pc.equal(log["prefix"], "")),
        )

    @classmethod
    def around(
        cls, vocabulary: Vocabulary, log: schema.Log, wider: Iterable[schema.Log]
    ) -> Acceptances:
        """Those of a wider sample than `log`, less any bars that have no peer in it."""
        groups, parts = _groups(log).combine_chunks(), []
        for part in wider:
            peers = pc.index_in(_groups(part), groups)
            found = cls.of(vocabulary, part.filter(peers.is_valid()))
            parts.append(found._replace(peer=np.asarray(peers.drop_null())))
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def among(self, sample_weight: Array) -> Acceptances:
        rows = sample_weight[self.peer] > 0
        return Acceptances._make(column[rows] for column in self)


def _groups(log: schema.Log) -> pa.ChunkedArray:
    names = ("cohort", "policy_version", "rollout_ms")
    return pc.binary_join_element_wise(*(log[name].cast(pa.string()) for name in names), " ")


def _ids(vocabulary: Vocabulary, texts: pa.ChunkedArray, others: str) -> Array:
    """Of the word that is left of each text, once the pattern `others` is cut."""
    words = pc.replace_substring_regex(texts, others, "").combine_chunks().dictionary_encode()
    known = [vocabulary.ids.get(word, END_ID) for word in words.dictionary.to_pylist()]
    return np.take(np.array(known, np.int64), np.asarray(words.indices))
