"""Whether what is typed straight after an accepted word needs a space before it."""

import unicodedata

from phrasebar.client.characters import is_pictograph

# Quotes that open in one language and close in another, each with the quote that it would close.
_PARTNERS = {'"': '"', "“": "„", "‘": "‚", "«": "»", "»": "«"}
DEAD_KEYS = frozenset("´`^ˆ¨~˜'\"")  # shown alone until the next key makes a letter of them


def needs_space(before: str, text: str) -> bool:
    if not (before and text):
        return False
    if partner := _PARTNERS.get(first := text[0]):
        opened, closed = before.count(partner), before.count(first)
        return opened % 2 == 0 if first == partner else opened <= closed
    opens = unicodedata.category(first).startswith(("L", "N", "Ps", "Sc"))
    return opens or is_pictograph(first) or first in "¿¡#&"
