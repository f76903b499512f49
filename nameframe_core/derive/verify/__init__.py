"""`verify`: does a dump agree with itself? No check knows which runtime made it."""
