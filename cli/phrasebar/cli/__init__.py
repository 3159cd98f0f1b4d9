"""The `phrasebar` command."""
