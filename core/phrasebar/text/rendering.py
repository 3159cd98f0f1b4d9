"""Turning drawn words into the text that a keyboard shows and inserts."""

from collections.abc import Iterable, Iterator

from phrasebar.text.cursor import Cursor
from phrasebar.text.orthography import Orthography
from phrasebar.text.tokens import OFFERED_PUNCTUATION, is_elided, is_literal


def render(
    phrases: Iterable[list[str]], cursor: Cursor, orthography: Orthography
) -> Iterator[tuple[list[str], list[str], str]]:
    """For each phrase: its displayed words, its insertions, and the text to delete before them.

    The phrases come with their words in their usual case.
    """
    typed, apostrophe = cursor.typed, cursor.apostrophe
    first_capital = typed[:1].isupper() or orthography.starts_sentence(cursor.context)
    shouting = cursor.shouting and typed == typed.upper()
    in_capitals = first_capital and typed.isupper() and typed[1:].isupper()
    for forms in phrases:
        if apostrophe != "'":
            forms = [form.replace("'", apostrophe) for form in forms]
        if shouting or (in_capitals and not forms[0].startswith(typed)):
            forms = [form if is_literal(form) else form.upper() for form in forms]
        words, insertions, lead, capital, deleted = [], [], cursor.lead, first_capital, typed
        for form in forms:
            if capital and form.islower() and not is_literal(form):
                form = form[0].title() + form[1:]
            words.append(form)
            if form.isalpha():
                insertions.append(lead + form)
                lead, capital = " ", False
                continue
            if form in OFFERED_PUNCTUATION:
                lead = " " if form in orthography.spaced else ""
                deleted = deleted if insertions else cursor.gap
            insertions.append(lead + form)
            lead = "" if is_elided(form) else " "
            capital = orthography.starts_sentence((*cursor.context, *map(str.lower, words)))
        yield words, insertions, deleted
