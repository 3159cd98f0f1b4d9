"""Turning drawn words into the text that a keyboard shows and inserts."""

from phrasebar.text.cursor import Cursor
from phrasebar.text.tokens import OFFERED_PUNCTUATION, SENTENCE_ENDS, is_elided


def render(forms: list[str], cursor: Cursor, spaced: str) -> tuple[list[str], list[str], str]:
    """Return a phrase's displayed words, its insertions, and the text to delete before them.

    `forms` are the words in their usual case; `spaced` is the punctuation that this language
    puts a space before.
    """
    typed = cursor.typed
    if cursor.apostrophe != "'":
        forms = [form.replace("'", cursor.apostrophe) for form in forms]
    capitals = typed.isupper() and typed[1:].isupper() and not forms[0].startswith(typed)
    if capitals or (cursor.shouting and typed == typed.upper()):
        forms = [form.upper() for form in forms]

    words, insertions = [], []
    lead, capital = cursor.lead, cursor.starts_sentence or typed[:1].isupper()
    for form in forms:
        if form in OFFERED_PUNCTUATION:
            insertions.append(" " + form if form in spaced else form)
            lead, capital = " ", form in SENTENCE_ENDS
        else:
            if capital and form.islower():
                form = form[0].title() + form[1:]
            insertions.append(lead + form)
            lead, capital = "" if form[-1] in "'’" and is_elided(form) else " ", False
        words.append(form)
    return words, insertions, cursor.gap if forms[0] in OFFERED_PUNCTUATION else typed
