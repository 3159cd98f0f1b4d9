"""Which advisers a request has. That is settled before its draw."""

from functools import partial
from pathlib import Path

from phrasebar.advisers.advising import Adviser
from phrasebar.advisers.history import History
from phrasebar.advisers.network_queue import NetworkQueue
from phrasebar.advisers.neural.preparing import open_reader
from phrasebar.advisers.prompts import Prompt
from phrasebar.cache import Cache
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import EMPTY_REQUEST
from phrasebar.server.metrics import Metrics
from phrasebar.text.cursor import Cursor

_HISTORY_MEBIBYTES = 256
_CHARACTERS_PER_REQUEST = 1000


class Advisers:
    def __init__(self, lexicon: Lexicon, metrics: Metrics) -> None:
        self._lexicon, self._answers = lexicon, metrics.answers
        self._histories = Cache(partial(History, lexicon.vocabulary), _HISTORY_MEBIBYTES)
        self.network: NetworkQueue | None = None
        History(lexicon.vocabulary, "").advise(EMPTY_REQUEST)  # compile now, and not in a request

    def start_network(self, prepared: Path) -> None:
        self.network = NetworkQueue(reader := open_reader(self._lexicon, prepared))
        self._answers.count_tokens = lambda: reader.network.tokens_read

    def cost(self, history: str) -> int:
        """What indexing a history would count for against the rate limit, in requests."""
        return 0 if history in self._histories else len(history) // _CHARACTERS_PER_REQUEST

    async def gather(
        self, writer_id: str, cursor: Cursor, reply_to: str, history: str
    ) -> list[Adviser]:
        advisers = list[Adviser]()
        if self.network and not cursor.is_literal:
            adviser, outcome = await self.network.ask(Prompt.of(writer_id, reply_to, cursor))
            self._answers.advice["neural", outcome] += 1
            advisers += [adviser] if adviser else []
        if history:
            self._answers.advice["history", "came"] += 1
            advisers.append(self._histories[history])
        return advisers
