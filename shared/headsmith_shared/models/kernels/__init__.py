"""Our own CPU kernels, in C, and the layers that call them. hatch_build.py compiles them."""
