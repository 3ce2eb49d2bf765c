"""Model folders and where they come from. Nothing here imports torch."""
