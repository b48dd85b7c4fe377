"""Evaluates the published profiles against labels."""
