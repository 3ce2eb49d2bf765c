"""The editorial rules that a headline must obey, whichever writer wrote it."""
