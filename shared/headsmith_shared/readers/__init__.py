"""Any file in, articles out. No server imports this."""
