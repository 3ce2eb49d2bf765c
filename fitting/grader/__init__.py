"""Fitting the grader on model-labelled headlines. docs/facts.md explains the method."""
