"""Learning to write: a round that trains weights, or that tests a model trained elsewhere."""
