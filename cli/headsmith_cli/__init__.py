"""The `headsmith` command."""
