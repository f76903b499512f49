"""Workspaces, and chains of stages. With the CLI, the only part that spans the dump boundary."""
