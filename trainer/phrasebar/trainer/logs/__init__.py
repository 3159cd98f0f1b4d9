"""Logs of shown bars: their schema, the archive, reading and export."""
