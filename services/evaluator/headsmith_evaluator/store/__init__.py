"""The database: a log of events, and summaries that are derived from it."""
