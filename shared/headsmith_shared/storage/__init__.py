"""Paths and URIs, atomic writes, and files that carry a format version."""
