"""A web keyboard over the real client."""
