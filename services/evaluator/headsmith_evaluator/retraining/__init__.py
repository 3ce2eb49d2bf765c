"""The gate that a retrained model must pass, and the records of retrains."""
