"""The sizes of a bar. Kernels and stored logs rely on the largest."""

DEFAULT_SLOTS, MAX_SLOTS = 3, 8
DEFAULT_WORDS, MAX_WORDS = 6, 12
MAX_PERSONAL_CANDIDATES = 16
LENGTHS = (0, 1, 2, 3, 4, MAX_WORDS)  # that a timing policy can cut a phrase to
