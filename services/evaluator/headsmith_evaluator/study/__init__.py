"""The blind study in which editors rate headlines."""
