"""Running the workers on Ray Train."""
