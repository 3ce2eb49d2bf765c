"""Holding a headline against its article. Only judge.py needs a model, or torch."""
