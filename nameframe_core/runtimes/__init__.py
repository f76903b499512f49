"""Runtimes turn a Snapshot into pixels; the capture loop turns those into a dump."""
