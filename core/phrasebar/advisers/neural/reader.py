"""From prompts to advisers, in batches."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from phrasebar.advisers.neural.network import Network, Text
from phrasebar.advisers.neural.next_words import FirstTokens, NextWords
from phrasebar.advisers.prompts import Prompt
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import EMPTY_REQUEST

_BULK_TOKENS = 256


class Reader:
    """One network for all of these models, by their names. Not for two threads at once."""

    def __init__(self, lexicons: Mapping[str, Lexicon], prepared: Path) -> None:
        self.network = Network(prepared)
        self._first_tokens = {
            name: FirstTokens(each, self.network) for name, each in lexicons.items()
        }
        self._texts: dict[Prompt, Text] = {}
        for adviser in self.read_all([Prompt("", "", "", name) for name in lexicons]).values():
            adviser.advise(EMPTY_REQUEST)  # compile now, and not in a request

    def step(self, prompts: Iterable[Prompt], budget: int) -> dict[Prompt, NextWords]:
        """Read up to `budget` tokens, the shortest jobs first. Return the prompts finished."""
        network, known = self.network, self._texts
        self._texts = texts = {p: known.get(p) or network.encode(p.owner, p.text) for p in prompts}
        order = sorted(texts, key=lambda prompt: network.unread(texts[prompt]))
        logits = network.read([texts[prompt] for prompt in order], budget)
        return {
            prompt: self._first_tokens[prompt.model].next_words(row, prompt.lead)
            for prompt, row in zip(order, logits, strict=False)
        }

    def read_all(self, prompts: Iterable[Prompt]) -> dict[Prompt, NextWords]:
        waiting, finished = list(prompts), dict[Prompt, NextWords]()
        while waiting := [prompt for prompt in waiting if prompt not in finished]:
            finished |= self.step(waiting, _BULK_TOKENS)
        return finished
