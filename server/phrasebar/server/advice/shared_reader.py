"""One network that advises several models, reading for all of them in each step."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from phrasebar.advisers.neural.network import Network
from phrasebar.advisers.neural.next_words import FirstTokens, NextWords
from phrasebar.advisers.neural.reader import Reader
from phrasebar.advisers.prompts import Prompt
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import EMPTY_REQUEST


class SharedReader(Reader):
    """The first word of a prompt's owner names its model."""

    def __init__(self, lexicons: Mapping[str, Lexicon], prepared: Path) -> None:
        self.network, self._texts = Network(prepared), {}
        self._by_model = {name: FirstTokens(each, self.network) for name, each in lexicons.items()}
        for adviser in self.read_all([Prompt(next(iter(lexicons)), "", "")]).values():
            adviser.advise(EMPTY_REQUEST)  # compile now, and not in a request

    def step(self, prompts: Iterable[Prompt], budget: int) -> dict[Prompt, NextWords]:
        network, known = self.network, self._texts
        self._texts = texts = {p: known.get(p) or network.encode(p.owner, p.text) for p in prompts}
        order = sorted(texts, key=lambda prompt: network.unread(texts[prompt]))
        logits = network.read([texts[prompt] for prompt in order], budget)
        return {
            prompt: self._by_model[prompt.owner.partition(" ")[0]].next_words(row, prompt.lead)
            for prompt, row in zip(order, logits, strict=False)
        }
