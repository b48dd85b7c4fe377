"""One adapter per destination type."""
