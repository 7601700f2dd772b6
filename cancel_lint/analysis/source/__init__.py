"""Decoding, the parsers and their limits, and the outline of a file."""
