"""A stateless bridge from WebSocket to gRPC, for browsers."""
