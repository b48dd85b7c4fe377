"""The `idr` command: one thin module per command."""
