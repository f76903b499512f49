"""Plumbing under every part: errors, settings, workers and output folders. No domain logic."""
