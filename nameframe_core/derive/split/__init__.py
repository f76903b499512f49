"""Decide which frames train, which validate and which test."""
