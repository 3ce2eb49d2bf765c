"""Worker processes for the text work of Generate, which one interpreter lock would limit."""
