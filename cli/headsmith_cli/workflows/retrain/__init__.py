"""`headsmith retrain`: from feedback to a verdict on a new model."""
