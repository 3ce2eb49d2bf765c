"""Getting each event to its sink, through outages, refusals, crashes and a failing disk."""
