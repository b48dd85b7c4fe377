"""Links between records and identifier values."""
