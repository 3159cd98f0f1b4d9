"""The ARPA text format, in which other toolkits keep n-gram models."""
