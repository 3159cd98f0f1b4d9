"""Compiled code that walks the trie. Outside `policy`, use `Sampler` and `Rescorer`."""
