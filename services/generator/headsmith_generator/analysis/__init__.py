"""The words, names and numbers of an article and a headline, for the other stages to use."""
