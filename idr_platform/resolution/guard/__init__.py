"""The guards that refuse false merges."""
