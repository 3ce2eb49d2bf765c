"""Statistics. Each comes with an interval, or with the reason why it is undefined."""
