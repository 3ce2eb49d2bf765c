"""`make gpu-check`: is the CUDA path right, and how fast is it? It needs no download and no Ray."""
