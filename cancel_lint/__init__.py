"""A linter for cancellation faults in Python, and the scope library that it enforces."""

__version__ = "0.1.0"
