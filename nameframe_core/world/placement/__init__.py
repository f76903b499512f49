"""Which actors a sequence has, and where each one starts."""
