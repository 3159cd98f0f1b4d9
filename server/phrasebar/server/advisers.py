"""Which advisers a request has. That is settled before its draw."""

from collections.abc import Collection, Mapping
from pathlib import Path

from phrasebar.advisers.advising import Adviser
from phrasebar.advisers.history import History
from phrasebar.advisers.network_queue import NetworkQueue
from phrasebar.advisers.prompts import Prompt
from phrasebar.cache import Cache
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import EMPTY_REQUEST
from phrasebar.server.metrics import Metrics
from phrasebar.text.cursor import Cursor

_HISTORY_MEBIBYTES = 256
_CHARACTERS_PER_REQUEST = 1000


class Advisers:
    """One network, and one bound on the histories, however many models there are."""

    def __init__(self, lexicons: Mapping[str, Lexicon], metrics: Metrics) -> None:
        self._lexicons, self._metrics = lexicons, metrics
        self._histories = Cache(self._index, _HISTORY_MEBIBYTES)
        self.network: NetworkQueue | None = None
        self._neural_models: Collection[str] = ()
        self._index((next(iter(lexicons)), "")).advise(EMPTY_REQUEST)  # compile before a request

    def start_network(self, prepared: Path) -> None:
        from phrasebar.advisers.neural.reader import Reader  # it needs the extra

        # A network that was chosen for English makes other languages' suggestions worse.
        english = {
            name: lexicon
            for name, lexicon in self._lexicons.items()
            if lexicon.vocabulary.orthography.language == "en"
        }
        self._neural_models = advised = english or self._lexicons
        self.network = NetworkQueue(reader := Reader(advised, prepared))
        self._metrics.count_tokens = lambda: reader.network.tokens_read

    def cost(self, model: str, history: str) -> int:
        """What indexing a history would count for against the rate limit, in requests."""
        return 0 if (model, history) in self._histories else len(history) // _CHARACTERS_PER_REQUEST

    async def gather(
        self, model: str, writer_id: str, cursor: Cursor, reply_to: str, history: str
    ) -> list[Adviser]:
        advisers: list[Adviser] = []
        counts = self._metrics.models[model].advice
        if self.network and model in self._neural_models and not cursor.is_literal:
            prompt = Prompt.of(writer_id, reply_to, cursor, model)
            adviser, outcome = await self.network.ask(prompt)
            counts["neural", outcome] += 1
            advisers += [adviser] if adviser else []
        if history:
            counts["history", "came"] += 1
            advisers.append(self._histories[model, history])
        return advisers

    def _index(self, key: tuple[str, str]) -> History:
        model, history = key
        return History(self._lexicons[model].vocabulary, history)
