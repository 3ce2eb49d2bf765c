"""The generator's gRPC and HTTP ports."""
