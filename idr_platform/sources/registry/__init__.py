"""The registry of organisations, and the look-ups that assign each record an entity before it is stored."""
