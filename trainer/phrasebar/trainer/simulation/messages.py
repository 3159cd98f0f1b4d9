"""Messages to be retyped, with what a server would know beside their text."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from phrasebar.advisers.history import History
from phrasebar.advisers.prompts import Prompt
from phrasebar.client.history import MOST_MESSAGES
from phrasebar.policy.lexicon import Lexicon
from phrasebar.text.corpus import Corpus, clean_lines
from phrasebar.text.cursor import WINDOW
from phrasebar.trainer.simulation.typist import Passage

if TYPE_CHECKING:
    from phrasebar.advisers.neural.reader import Reader


class Message(NamedTuple):
    text: str
    reply_to: str = ""
    history: tuple[str, ...] = ()


def read_messages(
    corpus: Corpus, context_column: str | None, writer_column: str | None
) -> Iterator[Message]:
    if not (columns := [column for column in (context_column, writer_column) if column]):
        return map(Message, corpus)
    return in_order(
        (row[0], row[1] if context_column else "", row[-1] if writer_column else "")
        for row in corpus.rows(*columns)
    )


def in_order(rows: Iterable[tuple[str, str, str]]) -> Iterator[Message]:
    """From rows of text, reply_to and writer. A writer's earlier rows are their history."""
    histories = defaultdict[str, deque[str]](lambda: deque(maxlen=MOST_MESSAGES))
    for text, reply_to, writer in rows:
        for line in clean_lines([text]):
            yield Message(line, reply_to, tuple(histories[writer]))
            if writer:
                histories[writer].append(line)


def passages(
    lexicon: Lexicon, messages: Iterable[Message], reader: Reader | None = None
) -> Iterator[Passage]:
    """Each with the advisers of a server whose network is never late."""
    for text, reply_to, history in messages:
        passage = Passage(lexicon, text, reply_to[-WINDOW:].strip())
        if history:
            passage.advisers.append(History(lexicon.vocabulary, "\n".join(history)))
        if reader:
            starts = (passage.cursor(index, 0) for index in passage.word_indices)
            passage.next_words |= reader.read_all(
                Prompt.of("", passage.reply_to, cursor) for cursor in starts if cursor
            )
        yield passage
