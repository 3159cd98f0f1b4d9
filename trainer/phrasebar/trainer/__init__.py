"""The archive, off-policy evaluation and learning, and simulated writers."""
