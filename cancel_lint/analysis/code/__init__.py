"""CSTs, resolved names, and the tables of what libraries do."""
