"""What to train and how: the keys, and the recipes that ship."""
