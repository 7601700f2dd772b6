"""The `cancel-lint` command."""
