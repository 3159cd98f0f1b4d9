"""Turning drawn words into the text that a keyboard shows and inserts."""

import math
from collections.abc import Iterable, Iterator

from phrasebar.text.cursor import Cursor
from phrasebar.text.orthography import Orthography
from phrasebar.text.segmentation import ends_unspaced, starts_unspaced
from phrasebar.text.tokens import OFFERED_PUNCTUATION, is_elided, is_literal

# Writers often leave the shift key to the keyboard, so a small letter says little.
_TYPED_SMALL = math.log(0.5)


def render(
    phrases: Iterable[list[str]], cursor: Cursor, orthography: Orthography
) -> Iterator[tuple[list[str], list[str], str, list[bool]]]:
    """For each phrase: its displayed words, its insertions, the text to delete before them, and
    whether what is typed after each word joins it, which is empty if nothing does.

    The phrases come with their words in their usual case.
    """
    typed, apostrophe, casing = cursor.typed, cursor.apostrophe, orthography.tokenizer.casing
    first_capital = typed[:1].isupper() or orthography.starts_sentence(cursor.context)
    shouting = cursor.shouting and typed == typed.upper()
    in_capitals = (
        typed[1:].isupper() and typed.isupper() and typed != casing.capitalise(casing.lower(typed))
    )
    has_one_spelling = orthography.spellings.words.keys().isdisjoint
    for forms in phrases:
        if not has_one_spelling(forms):
            forms = _respelt(forms, cursor, orthography)
        if apostrophe != "'":
            forms = [form.replace("'", apostrophe) for form in forms]
        if shouting or (in_capitals and forms and not forms[0].startswith(typed)):
            forms = [form if is_literal(form) else casing.upper(form) for form in forms]
        words, insertions, lead, capital, deleted = [], [], cursor.lead, first_capital, typed
        joins = [orthography.ideographic] * len(forms)
        for form in forms:
            if capital and form.islower() and not is_literal(form):
                form = casing.capitalise(form)
            words.append(form)
            if form.isascii() and form.isalpha():
                insertions.append(lead + form)
                lead, capital = " ", False
                continue
            if form in OFFERED_PUNCTUATION:
                lead = " " if form in orthography.spaced else ""
                deleted = deleted if insertions else cursor.gap
            insertions.append(form if starts_unspaced(form) else lead + form)
            lead = "" if is_elided(form) or ends_unspaced(form) else " "
            joins[len(words) - 1] |= not lead
            capital = orthography.starts_sentence((*cursor.context, *map(casing.lower, words)))
        yield words, insertions, deleted, joins if True in joins else []


def _respelt(forms: list[str], cursor: Cursor, orthography: Orthography) -> list[str]:
    spellings, lower = orthography.spellings, orthography.tokenizer.casing.lower
    context = cursor.context
    shift, respelt = 0.0, forms.copy()
    if cursor.typed and not orthography.starts_sentence(context):
        shift = math.inf if cursor.typed[0].isupper() else _TYPED_SMALL
    for at, form in enumerate(forms):
        if form in spellings.words:
            following = lower(forms[at + 1]) if at + 1 < len(forms) else ""
            before = (*context[-2:], *map(lower, forms[:at])) if at else context
            respelt[at] = spellings.choose(form, before, following, 0 if at else shift)
    return respelt
