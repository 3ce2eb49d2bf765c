"""Fast inference on a GPU: Triton kernels, and steps that are captured as CUDA graphs."""
