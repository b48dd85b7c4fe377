"""Compares a candidate snapshot with earlier runs, and decides whether to hold it."""
