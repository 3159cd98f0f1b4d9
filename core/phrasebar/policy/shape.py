"""The largest bar. Kernels and stored logs rely on these sizes."""

MAX_SLOTS = 8
MAX_WORDS = 12
