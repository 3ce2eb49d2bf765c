"""Articles and their text."""
