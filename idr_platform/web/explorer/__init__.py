"""The profile explorer: server-rendered pages over the same queries and decisions as the command line."""
