"""The backoff language model: building it, storing it and scoring with it."""
