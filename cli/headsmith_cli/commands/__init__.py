"""One module for each command. Each imports its service only when run, to keep --help quick."""
