"""Shared benchmark code: options, cached inputs and timing."""
