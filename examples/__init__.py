"""Three systems built on `phrasebar.trainer.search`. docs/search.md has their results."""
