"""The scripts that fit shipped weights, with their data."""
