"""The generator service: an article in, headlines out."""
