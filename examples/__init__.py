"""Programs that show the runtime at work."""
