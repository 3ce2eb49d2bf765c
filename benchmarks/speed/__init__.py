"""Timings. Run them on a machine that is doing nothing else. docs/performance.md has results."""
