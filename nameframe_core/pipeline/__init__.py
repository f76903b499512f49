"""Workspaces, and chains of stages. With the CLI, the only part that sees both sides."""
