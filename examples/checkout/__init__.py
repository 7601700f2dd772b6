"""A checkout of twelve tasks on four levels, and what happens to them when the client leaves."""
