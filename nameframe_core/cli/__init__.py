"""Argument parsing and printing. Each command imports its stage only when it runs."""
