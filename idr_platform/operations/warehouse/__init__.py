"""Publishing of tables to a warehouse."""
