"""Where tasks start, who owns them, and how they end."""
