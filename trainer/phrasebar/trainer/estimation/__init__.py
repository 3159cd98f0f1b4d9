"""Off-policy evaluation: importance weights, estimators and the reward model."""
