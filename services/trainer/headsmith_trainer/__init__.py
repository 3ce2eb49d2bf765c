"""The trainer service. Corpus preparation and training belong here."""
