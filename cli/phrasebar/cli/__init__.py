"""The `phrasebar` command, and what joins the parts: the demo, embedded Redis and load generator."""
