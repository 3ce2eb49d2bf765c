"""The encoder-decoder models of Sokolov (2019), which learn headlines from nothing."""
