"""The search for better decoding settings."""
