"""Synchronises destinations with audiences, using a ledger of what each destination was sent."""
