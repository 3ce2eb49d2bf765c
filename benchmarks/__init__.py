"""Timings. Run them with `make bench`, on a machine that is doing nothing else."""
