"""The suggestion policy: its features, exact sampling, and scoring of logged bars."""
