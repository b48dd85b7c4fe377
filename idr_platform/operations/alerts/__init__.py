"""Alerts operators once per incident."""
