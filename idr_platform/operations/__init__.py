"""Alerts, approval, backup, retention, status and warehouse publishing."""
