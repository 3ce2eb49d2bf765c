"""Which model version answers: loading models, canary routing and watching the model store."""
