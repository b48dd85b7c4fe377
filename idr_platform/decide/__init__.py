"""Operator decisions: merge, split, retract, block and undo."""
