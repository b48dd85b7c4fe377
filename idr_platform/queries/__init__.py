"""Read-only queries over a snapshot, shared by the command line, the server and the Python API."""
