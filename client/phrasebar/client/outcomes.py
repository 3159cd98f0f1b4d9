"""What became of each bar that one text field showed."""

from dataclasses import dataclass

from phrasebar.client.outbox import Outbox
from phrasebar.v1.suggestion_pb2 import Episode, Outcome

_LONGEST_EPISODE = 64


@dataclass
class ShownBar:
    ticket: bytes  # empty if it is not to be reported
    slot: int = 0
    words_accepted: int = 0
    revision: int = 0
    episode: Episode | None = None  # only a bar with a ticket has one
    episode_ended: bool = False

    def outcome(self) -> Outcome:
        return Outcome(
            ticket=self.ticket,
            slot=self.slot,
            words_accepted=self.words_accepted,
            revision=self.revision,
            episode=self.episode if self.episode_ended else None,
        )


class OutcomeTracker:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._open: list[tuple[ShownBar, Episode]] = []  # those to report, since this word began

    def show(self, ticket: bytes, words: int) -> ShownBar:
        bar = ShownBar(ticket)
        if ticket and self._outbox.admit(bar.outcome()):
            bar.episode = episode = Episode()
            self._open = [*self._open[-_LONGEST_EPISODE:], (bar, episode)]
        else:
            bar.ticket = b""
        for _, episode in self._open:
            episode.words_shown += words
        return bar

    def credit(self, bar: ShownBar, slot: int, words_accepted: int) -> None:
        bar.slot, bar.words_accepted = slot, words_accepted
        self._revise(bar)

    def keystroke(self, characters: int, ends_word: bool) -> None:
        for bar, episode in self._open:
            episode.keystrokes += 1
            episode.characters += max(characters, 0)
            if ends_word:
                bar.episode_ended = True
                self._revise(bar)
        if ends_word:
            self._open = []

    def abandon_episode(self) -> None:
        self._open = []

    def _revise(self, bar: ShownBar) -> None:
        if bar.ticket:
            bar.revision += 1
            self._outbox.revise(bar.outcome())
