"""Advisers: outside evidence for the next word, which the policy weighs."""
