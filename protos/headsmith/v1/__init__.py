"""The headsmith.v1 contracts. `make protos` generates the other modules here."""
