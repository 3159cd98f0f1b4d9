"""Learning to search: DAgger, LOLS and its bandit form. Nothing here knows about keyboards."""
