"""Dagster assets, checks, jobs, sensors and resources. No other package imports Dagster."""
