"""Off-policy learning: objectives, the optimiser and the trust region."""
