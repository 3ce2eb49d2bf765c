"""The steps of the commands that do more than make one library call."""
