"""What a timing policy chooses among, and what it goes by. timing.py computes the features."""

from phrasebar.policy.shape import MAX_WORDS

LENGTHS = (0, 1, 2, 3, 4, MAX_WORDS)
# "confidence" is the base model's probability that the first word is the one being typed;
# "reach:k" that the first k words all are, with punctuation counting for nothing.
TIMING_FEATURES = (
    "constant",
    "prefix_length",
    "after_accepting",
    "passed_over",
    "confidence",
    "root_confidence",
    "confidence*letters_left",
    "confidence*rarity",
    "confidence*no_prefix",
    "confidence*one_letter",
    "confidence*after_accepting",
    "confidence*used",
    "reach:2",
    "reach:3",
    "reach:4",
    "reach:5+",
    "reach:2*letters",
    "reach:3+*letters",
)
