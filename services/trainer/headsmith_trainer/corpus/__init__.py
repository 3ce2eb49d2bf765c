"""Preparing a corpus: screening, removing duplicates, splitting and writing."""
