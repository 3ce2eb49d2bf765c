"""Headline quality, measured on blind labels. docs/evaluation.md explains the method."""
