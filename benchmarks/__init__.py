"""What backs the figures in the manual, in folders for speed, quality and the GPU."""
