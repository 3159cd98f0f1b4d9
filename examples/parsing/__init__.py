"""A dependency parser that learns its transitions by search."""
