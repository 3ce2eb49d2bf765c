"""The evaluator service. Scoring and analysis belong here, and torch does not."""
