"""One module for each format, which recognises its files or records and extracts their fields."""
