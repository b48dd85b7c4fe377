"""The SQLite journal: its connection, its schema, and one repository class per table."""
