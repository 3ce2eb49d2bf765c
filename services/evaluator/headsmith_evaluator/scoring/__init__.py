"""How close suggested headlines come to the published ones."""
