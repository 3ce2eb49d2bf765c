"""One module a command. Each imports its service only when it runs, so that --help is quick."""
