"""Turns a corpus into batches of tokens."""
