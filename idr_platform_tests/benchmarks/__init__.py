"""Benchmarks. Each module here is one, run as `python -m idr_platform_tests.benchmarks NAME`."""
