"""Learning when to suggest and how much, from text and then from outcomes."""
