"""Headline A/B tests: from outcomes to verdicts. Nothing here touches the database."""
