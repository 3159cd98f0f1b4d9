"""The Redis layout: event streams, the policy registry, and status."""
