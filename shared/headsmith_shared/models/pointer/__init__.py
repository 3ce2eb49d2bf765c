"""A writer that can only copy: a pretrained encoder, and a decoder that points at its tokens."""
