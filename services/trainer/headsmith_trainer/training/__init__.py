"""The worker's side of a run. It uses torch.distributed, and knows nothing of Ray."""
