"""What a headline must obey while it is being searched for."""
