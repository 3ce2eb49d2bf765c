"""Fast inference on a GPU: decode steps that are captured as CUDA graphs."""
