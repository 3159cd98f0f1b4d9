"""Who is calling, and the keys that sign tickets and tokens."""
