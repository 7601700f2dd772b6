"""The checkout with one fault at a time. `cancel-lint check` flags each, and a sweep shows it failing."""
