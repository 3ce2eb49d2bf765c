"""The desk in a real browser. It is a package so that its tests can share a server."""
