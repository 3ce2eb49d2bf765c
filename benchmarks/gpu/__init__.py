"""`make gpu-check`: is the CUDA path right, and how fast is it? It needs torch and the kit."""
