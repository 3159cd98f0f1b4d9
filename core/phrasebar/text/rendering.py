"""Turning drawn words into the text that a keyboard shows and inserts."""

from phrasebar.text.cursor import Cursor
from phrasebar.text.orthography import Orthography
from phrasebar.text.tokens import OFFERED_PUNCTUATION, is_elided, is_literal


def render(
    forms: list[str], cursor: Cursor, orthography: Orthography
) -> tuple[list[str], list[str], str]:
    """Return a phrase's displayed words, its insertions, and the text to delete before them.

    `forms` are the words in their usual case.
    """
    typed, lead, context = cursor.typed, cursor.lead, cursor.context
    if cursor.apostrophe != "'":
        forms = [form.replace("'", cursor.apostrophe) for form in forms]
    capitals = typed.isupper() and typed[1:].isupper() and not forms[0].startswith(typed)
    if capitals or (cursor.shouting and typed == typed.upper()):
        forms = [form if is_literal(form) else form.upper() for form in forms]

    words, insertions = [], []
    for form in forms:
        if form in OFFERED_PUNCTUATION:
            lead = " " if form in orthography.spaced else ""
        elif (
            form.islower()
            and (typed[:1].isupper() or orthography.starts_sentence(context))
            and not is_literal(form)
        ):
            form = form[0].title() + form[1:]
        words.append(form)
        insertions.append(lead + form)
        lead = "" if form[-1] in "'’" and is_elided(form) else " "
        typed, context = "", (*context[-2:], form.lower())
    return words, insertions, cursor.gap if forms[0] in OFFERED_PUNCTUATION else cursor.typed
