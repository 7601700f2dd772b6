"""The disk, imports, and the screen that decides what to parse. Nothing here needs libcst."""
