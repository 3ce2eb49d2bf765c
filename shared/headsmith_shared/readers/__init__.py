"""Readers that extract articles from files of any supported format. No server imports this."""
