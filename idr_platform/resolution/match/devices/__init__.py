"""Probabilistic attribution of anonymous devices."""
