"""Paths and URIs, atomic writes, and the reading of small files."""
