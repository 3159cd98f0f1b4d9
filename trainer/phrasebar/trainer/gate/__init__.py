"""Deciding whether writers should see a candidate: log checks, gains and canaries."""
