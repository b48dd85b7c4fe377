"""File readers, database readers, schema inference and the registry."""
