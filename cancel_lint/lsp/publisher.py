"""Decides when documents are checked, and sends their diagnostics.

Everything runs on the event loop, one document at a time, so a keystroke waits for one check at most.
"""

import asyncio
import time

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path

from cancel_lint.findings import Finding
from cancel_lint.lsp.diagnostics import SOURCE, diagnostic_for, misconfiguration_diagnostic
from cancel_lint.lsp.document import Document
from cancel_lint.lsp.session import Session

# In seconds.
_BURST_GAP = 0.002  # edits that queued up during a check arrive closer together than this
_TYPING_PAUSE = 0.2  # other documents wait for this, as an edit rarely changes their findings
_MIN_POLL_INTERVAL = 0.5
_UNNOTICEABLE = 0.001  # a poll this cheap also runs before each check
_POLL_REST_RATIO = 50  # keeps polling to 2% of a core, however large the project


class Publisher:
    def __init__(self, server: LanguageServer, session: Session) -> None:
        self._server = server
        self._session = session
        self._edited: dict[str, None] = {}  # URIs that are owed diagnostics, changed or not
        self._affected: dict[str, None] = {}  # URIs to check again, in case their diagnostics changed
        self._sent: dict[str, list[types.Diagnostic]] = {}
        self._announced: dict[str, str | None] = {}  # each document's misconfiguration
        self._next_check: asyncio.TimerHandle | None = None
        self._next_poll: asyncio.TimerHandle | None = None
        self._poll_cost = 0.0

    def edited(self, uri: str) -> None:
        self._edited[uri] = None
        self.refresh()
        self._poll_later()  # not in the middle of typing

    def closed(self, uri: str) -> None:
        for state in (self._edited, self._sent, self._announced):
            state.pop(uri, None)
        self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        self.refresh()

    def refresh(self) -> None:
        """Something has changed that any document may depend on."""
        self._affected = dict.fromkeys(self._session.documents)
        self._check_after(_BURST_GAP)

    def stop(self) -> None:
        for timer in (self._next_check, self._next_poll):
            if timer:
                timer.cancel()

    def describe(self, finding: Finding, document: Document) -> types.Diagnostic:
        return diagnostic_for(finding, document, self._document_at)

    def _check_after(self, delay: float) -> None:
        if self._next_check:
            self._next_check.cancel()
        self._next_check = asyncio.get_running_loop().call_later(delay, self._check_one)

    def _check_one(self) -> None:
        if not (uri := next(iter(self._edited or self._affected), None)):
            return
        owed = uri in self._edited
        if owed and self._poll_cost < _UNNOTICEABLE:
            self._catch_up()
        self._edited.pop(uri, None)
        self._affected.pop(uri, None)
        try:
            self._publish(self._session.documents[uri], even_if_same=owed)
        finally:
            self._check_after(_TYPING_PAUSE if owed and not self._edited else _BURST_GAP)

    def _publish(self, document: Document, *, even_if_same: bool) -> None:
        findings, misconfiguration = self._session.verdict(document.uri)
        diagnostics = [self.describe(finding, document) for finding in findings]
        if misconfiguration:
            diagnostics.append(misconfiguration_diagnostic(misconfiguration, document))
            if misconfiguration not in self._announced.values():
                message = types.ShowMessageParams(types.MessageType.Error, f"{SOURCE}: {misconfiguration}")
                self._server.window_show_message(message)
        self._announced[document.uri] = misconfiguration
        if even_if_same or diagnostics != self._sent.get(document.uri):
            self._sent[document.uri] = diagnostics
            self._server.text_document_publish_diagnostics(
                types.PublishDiagnosticsParams(document.uri, diagnostics, version=document.version)
            )

    def _poll_later(self) -> None:
        if self._next_poll:
            self._next_poll.cancel()
        delay = max(_MIN_POLL_INTERVAL, self._poll_cost * _POLL_REST_RATIO)
        self._next_poll = asyncio.get_running_loop().call_later(delay, self._poll)

    def _poll(self) -> None:
        try:
            self._catch_up()
        finally:
            self._poll_later()

    def _catch_up(self) -> None:
        started = time.process_time()
        if self._session.catch_up_with_disk():
            self.refresh()
        self._poll_cost = time.process_time() - started

    def _document_at(self, path: str) -> Document:
        text = self._session.linter.workspace.text(path) or ""
        return Document(from_fs_path(path) or path, text, None, self._server.workspace.position_codec)
