"""The dashboard, the desk and the HTTP routes."""
