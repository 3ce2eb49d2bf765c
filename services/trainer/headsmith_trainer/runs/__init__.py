"""The driver's side of a run: its storage, preparation, checkpoints, metrics and result."""
