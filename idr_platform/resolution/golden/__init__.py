"""Golden records, revenue and households."""
