"""One module a format. Each says whether a file or record is its own, and finds its fields."""
