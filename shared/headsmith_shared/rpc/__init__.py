"""gRPC and HTTP for both services: servers, ports, tokens, channels and errors on the wire."""
