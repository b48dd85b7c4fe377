"""Generates the reference pages under docs/: `python -m idr_platform_tests.reference`."""
