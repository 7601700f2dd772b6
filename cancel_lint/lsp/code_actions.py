"""Quick fixes, "suppress this line", and fixing a whole document. The engine makes every change."""

from collections.abc import Callable, Iterable, Iterator

from lsprotocol import types

from cancel_lint.analysis.source.decoding import declared_encoding, decode
from cancel_lint.analysis.source.parsing import UnreadableError
from cancel_lint.engine.edits import apply_fixes
from cancel_lint.engine.linter import Linter
from cancel_lint.engine.results import Examiner
from cancel_lint.engine.rewriting import Rewriter, all_fixes, noqa_comments, safe_fixes
from cancel_lint.findings import Finding
from cancel_lint.lsp.diagnostics import SOURCE
from cancel_lint.lsp.document import Document

QUICK_FIX = types.CodeActionKind.QuickFix.value
FIX_ALL = f"{types.CodeActionKind.SourceFixAll.value}.{SOURCE}"


def is_among(kind: str, wanted: Iterable[str]) -> bool:
    """Kinds form a tree: "source" takes in "source.fixAll"."""
    return any(f"{kind}.".startswith(parent + ".") for parent in wanted)


def quick_fixes(
    finding: Finding, document: Document, diagnostic: types.Diagnostic
) -> Iterator[types.CodeAction]:
    def action(title: str, edit: types.WorkspaceEdit, *, preferred: bool) -> types.CodeAction:
        return types.CodeAction(
            title, kind=QUICK_FIX, diagnostics=[diagnostic], is_preferred=preferred, edit=edit
        )

    fixes = all_fixes(document.text, [finding])
    if (fix := finding.fix) and (edit := _edit_by(document, lambda data: apply_fixes(data, fixes)[0])):
        yield action(
            f"{fix.title} ({finding.code}{'' if fix.safe else ', unsafe'})", edit, preferred=fix.safe
        )
    if edit := _edit_by(document, lambda data: apply_fixes(data, noqa_comments(document.text, [finding]))[0]):
        yield action(f"Suppress this line (# noqa: {finding.code})", edit, preferred=False)


def fix_all(document: Document, linter: Linter) -> Iterator[types.CodeAction]:
    def rewrite(data: bytes) -> bytes:
        rewriter = Rewriter(linter, {document.path: Examiner(linter).examine(document.path)}, lambda _: data)
        try:
            rewriter.rewrite(safe_fixes)
        finally:
            linter.open(document.path, document.text)  # the editor may never apply the result
        return rewriter.rewritten.get(document.path, data)

    if edit := _edit_by(document, rewrite):
        yield types.CodeAction(f"Apply all safe fixes of {SOURCE}", kind=FIX_ALL, edit=edit)


def _edit_by(document: Document, change: Callable[[bytes], bytes]) -> types.WorkspaceEdit | None:
    """The engine changes bytes, so it is given the document as it would be saved."""
    try:
        saved = document.text.encode(declared_encoding(document.text.encode()))
    except (UnreadableError, UnicodeError, LookupError):
        return None
    edits = document.edits_to(decode(change(saved)))
    return types.WorkspaceEdit(changes={document.uri: edits}) if edits else None
