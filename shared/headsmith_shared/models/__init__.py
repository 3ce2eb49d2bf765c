"""The model families, and how a folder becomes one of them."""
