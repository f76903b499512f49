"""NameFrame."""
