"""What runs on the user's machine: child processes, the demo and the load generator."""
