"""Fast inference on a CPU: int8 kernels in C, and oneDNN for float32."""
