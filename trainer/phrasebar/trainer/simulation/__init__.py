"""Simulated writers, in this process or at a server."""
