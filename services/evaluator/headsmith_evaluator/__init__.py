"""The evaluator service: what editors pick, what readers click, and how well a model scores."""
