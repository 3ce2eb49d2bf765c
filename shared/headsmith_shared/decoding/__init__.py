"""Search steps: log-probabilities in, tokens and parents out."""
