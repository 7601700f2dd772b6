"""The language server."""

from cancel_lint.lsp.server import serve

__all__ = ["serve"]
