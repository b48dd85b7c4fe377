"""Database connections and incremental reads."""
