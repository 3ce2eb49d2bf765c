"""What every server has: a gRPC port, an HTTP port, tokens, TLS, health and metrics."""
