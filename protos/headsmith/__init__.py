"""Headsmith's wire contracts."""
