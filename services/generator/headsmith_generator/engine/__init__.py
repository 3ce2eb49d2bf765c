"""Continuous batching: token ids in, hypotheses out."""
