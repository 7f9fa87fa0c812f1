"""One module for each kind of file that starts a server."""
