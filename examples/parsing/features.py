"""What the parser sees: words and tags around the stack (s) and the buffer (b), in conjunctions."""

from examples.parsing import transitions as t
from examples.parsing.treebank import ATTRIBUTES
from phrasebar.compiled import Array, kernel
from phrasebar.trainer.search.hashing import compile_templates, conjoin

# s0l is the leftmost child of s0, s0r2 its second rightmost, and s0n the next word in the sentence.
PLACES = "s0 s1 s2 b0 b1 b2 b3 s0l s0l2 s0r s0r2 s1l s1r b0l b0l2 s0p s0n b0p".split()  # noqa: SIM905
COUNTS = ["gap0", "gap1", "s0.lefts", "s0.rights", "s1.rights", "b0.lefts"]
ATOMS = [f"{place}.{attribute}" for place in PLACES for attribute in ATTRIBUTES] + COUNTS
_TEMPLATES = """
    s0.word s0.form s0.word+s0.tag s1.word s1.form s1.word+s1.tag b0.word b0.form b0.word+b0.tag
    b1.word+b1.tag b1.form b2.word b2.tag s2.tag
    s0l.word s0r.word s1l.word s1r.word b0l.word b0l2.word

    s0.class+b0.class s0.form+b0.form s0.word+b0.word s0.word+b0.tag s0.tag+b0.word
    s1.class+s0.class s1.form+s0.form s1.word+s0.word s1.word+s0.tag s1.tag+s0.word
    b0.word+b1.tag b0.tag+b1.word b0.form+b1.form s0.tag+b0.word+b1.tag

    s1.tag+s0.tag+b0.tag s1.class+s0.class+b0.class s1.class+s0.class+b0.word
    s2.class+s1.class+s0.class s2.tag+s1.tag+s0.tag s2.class+s1.class+s0.class+b0.class
    s0.tag+b0.tag+b1.tag s0.class+b0.class+b1.class s1.class+s0.class+b0.class+b1.class
    b0.tag+b1.tag+b2.tag s0.class+b0.class+b1.class+b2.class b0.class+b1.class+b2.class+b3.class
    s0.class+b0.word+b2.class s0.class+b0.class+b3.class

    s0.tag+s0l.tag+b0.tag s0.tag+s0r.tag+b0.tag s0.tag+b0.tag+b0l.tag
    s0.class+s0l.word+b0.class s0.class+b0.class+b0l.word s0.word+b0.class+b0l.word
    s0.class+s0l.class+b0.class+b0l.class s0.class+b0.class+b0l.class+b0l2.class
    s1.tag+s0.tag+s0l.tag s1.tag+s0.tag+s0r.tag s1.tag+s1r.tag+s0.tag s1.tag+s1l.tag+s0.tag
    s1.class+s0.class+s0l.word s1.word+s0l.word s1.class+s0l.word+s0.word
    s1.class+s1l.word+s0.class+s0l.word s1.class+s0.class+s0l.class+s0l2.class
    s0.tag+s0r.tag+s0r2.tag s0.class+s0l.word+b0.word s0.word+b0.word+b1.class
    s1.class+s1l.class+s0.class+b0.word s0.class+s0l2.word+b0.class s0.class+s0r.word+b0.word
    s0p.tag+s0.tag+s0n.tag s0.class+b0p.tag+b0.tag s0.class+s0n.class+b0p.class+b0.class

    gap0+s0.class+b0.class gap0+s0.word gap0+b0.word gap1+s1.class+s0.class gap1+s0.word
    gap1+s1.tag+b0.tag s0.lefts+s0.tag+b0.class s0.rights+s0.tag+b0.class s0.rights+s0.word
    s1.rights+s1.tag+s0.class b0.lefts+b0.tag+s0.class
"""
TEMPLATES = compile_templates(_TEMPLATES.split(), ATOMS)
N_ATOMS = len(ATOMS)


@kernel
def extract(parse: Array, tokens: Array, atoms: Array, features: Array) -> None:
    """Fill `atoms` in the order of ATOMS, and `features` from them."""
    s1, s0, b0 = t.focus(parse)
    root = len(parse) - 1
    places = (
        s0, s1, parse[s1, t.UNDER], b0, min(b0 + 1, root), min(b0 + 2, root), min(b0 + 3, root),
        parse[s0, t.LEFT_1], parse[s0, t.LEFT_2], parse[s0, t.RIGHT_1], parse[s0, t.RIGHT_2],
        parse[s1, t.LEFT_1], parse[s1, t.RIGHT_1], parse[b0, t.LEFT_1], parse[b0, t.LEFT_2],
        max(s0 - 1, 0), s0 + 1, b0 - 1,
    )  # fmt: skip
    counts = (
        b0 - s0, s0 - s1,
        parse[s0, t.LEFTS], parse[s0, t.RIGHTS], parse[s1, t.RIGHTS], parse[b0, t.LEFTS],
    )  # fmt: skip
    at = 0
    for place in places:
        for attribute in range(tokens.shape[1]):
            atoms[at], at = tokens[place, attribute], at + 1
    for count in counts:
        atoms[at], at = count if count < 5 else 5 + (count > 7) + (count > 14), at + 1
    conjoin(atoms, TEMPLATES, features)
