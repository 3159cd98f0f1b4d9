"""The wire contract and the stored event schema. `make proto` regenerates the code."""
