"""Whether what is typed straight after an accepted word needs a space before it."""

import regex

_OPENS = regex.compile(r"[\p{L}\p{N}\p{Ps}\p{Sc}\p{Extended_Pictographic}\p{RI}¿¡#&]")
# Quotes that open in one language and close in another, each with the quote that it would close.
_PARTNERS = {'"': '"', "“": "„", "‘": "‚", "«": "»", "»": "«"}
DEAD_KEYS = frozenset("´`^ˆ¨~˜'\"")  # shown alone until the next key makes a letter of them


def needs_space(before: str, text: str) -> bool:
    if not before or before[-1] in "'’":  # as after French l'
        return False
    if partner := _PARTNERS.get(quote := text[:1]):
        opened, closed = before.count(partner), before.count(quote)
        return opened % 2 == 0 if quote == partner else opened <= closed
    return _OPENS.match(text) is not None
