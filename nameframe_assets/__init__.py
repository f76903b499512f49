"""Dagster definitions, and the commands that need them."""
