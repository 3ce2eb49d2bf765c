"""Which brand an event belongs to. Each brand, and having none, is a namespace of ids."""
