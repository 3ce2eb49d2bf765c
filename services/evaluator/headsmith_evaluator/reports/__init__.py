"""Results laid out once, for the terminal and for a page."""
