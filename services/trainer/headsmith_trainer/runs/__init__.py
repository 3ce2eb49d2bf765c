"""A run as its driver sees it: its storage, its start, its record and its result."""
