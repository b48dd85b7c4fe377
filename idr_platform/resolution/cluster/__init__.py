"""Connected components, anonymous events and stable profile ids."""
