"""House style: the file, and bringing a headline into line with it. No torch here."""
