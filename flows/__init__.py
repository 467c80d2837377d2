"""Prefect flows: when and where the work runs."""
