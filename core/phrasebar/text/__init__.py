"""Tokens, the text around a cursor, rendering, and reading corpora."""
