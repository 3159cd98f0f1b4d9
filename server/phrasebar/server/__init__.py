"""The gRPC server: tickets, live policy swaps and metrics."""
