"""The `phrasebar` command, and what joins the parts: the demo, Redis and load generator."""
