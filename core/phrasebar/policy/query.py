"""A request, reduced to the least that decides its draw. Tickets store exactly this."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from phrasebar.policy.advice import Advice, advice_from_text, advice_to_text

_WORD_LISTS = ("context", "blocked", "passed_over", "used")


class Query(NamedTuple):
    """Holds words, not ids, so that it outlives a model. All of them are known words."""

    context: Sequence[str]  # the writer's unknown words appear as <unk>
    prefix: str = ""
    corrects: bool = False  # corrections of the prefix may be offered
    punctuates: bool = True  # the first word may be punctuation
    kept: str = ""  # the next word of a phrase that keeps its slot
    blocked: Sequence[str] = ()
    passed_over: Sequence[str] = ()
    used: Sequence[str] = ()  # earlier words of the text that complete the prefix
    personal: int = 0  # how many personal words complete it
    capitalised: bool = False  # it has a capital that nothing but a name explains
    advice: Advice = ()  # words that the model lacks appear as <personal:1> and so on

    def to_fields(self) -> dict[str, Any]:
        """As tickets and archives hold it: each list of words joined by spaces."""
        lists = {name: " ".join(getattr(self, name)) for name in _WORD_LISTS}
        return self._asdict() | lists | {"advice": advice_to_text(self.advice)}

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Query:
        *plain, advice = (fields[n].split() if n in _WORD_LISTS else fields[n] for n in cls._fields)
        return cls._make([*plain, advice_from_text(advice) if advice else ()])
