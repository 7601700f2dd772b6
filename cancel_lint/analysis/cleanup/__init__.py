"""The waits in cleanup, and which of them can hang."""
