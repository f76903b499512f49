"""The built-in importers. Each knows one format's files and conventions, and nothing of dumps."""
