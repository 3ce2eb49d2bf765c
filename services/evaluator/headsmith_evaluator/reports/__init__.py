"""Reports as documents, which can be shown in a terminal or written as an HTML page."""
