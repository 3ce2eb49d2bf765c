"""What a worker does. It needs torch.distributed at most, and never Ray."""
