"""An editor that talks to a real `cancel-lint server` process through pygls' client."""

import asyncio
import re
import sys

from lsprotocol import types
from pygls.lsp.client import LanguageClient

PATIENCE = 60  # seconds; only a failing test waits this long


class Editor:
    def __init__(self, root, capabilities=None):
        self.root = root
        self.texts = {}
        self.messages = []
        self.registrations = []
        self.published = {}
        self._version = 0
        self._runner = asyncio.Runner()
        self.client = client = self._runner.run(self._connect())
        params = types.InitializeParams(capabilities or types.ClientCapabilities(), root_uri=root.as_uri())
        self.capabilities = self._call(client.initialize_async, params).capabilities
        self.notify(client.initialized, types.InitializedParams())

    async def _connect(self):
        client = LanguageClient("editor", "1")

        @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def publish(params):
            self.published[params.uri] = params

        @client.feature(types.WINDOW_SHOW_MESSAGE)
        def show(params):
            self.messages.append(params.message)

        @client.feature(types.CLIENT_REGISTER_CAPABILITY)
        def register(params):
            self.registrations += params.registrations

        await client.start_io(sys.executable, "-m", "cancel_lint", "server", cwd=self.root)
        return client

    def quit(self):
        self._call(self.client.shutdown_async, None)
        self.notify(self.client.exit, None)
        self._call(self.client.stop)
        self._runner.close()

    def uri(self, name):
        return name if ":" in name else (self.root / name).as_uri()

    def notify(self, method, params):
        async def send():
            method(params)

        self._call(send)

    def open(self, name, text, language="python"):
        self.texts[name] = text
        self._version += 1
        item = types.TextDocumentItem(self.uri(name), language, self._version, text)
        self.notify(self.client.text_document_did_open, types.DidOpenTextDocumentParams(item))
        return self._current(name) if language == "python" else None

    def type(self, name, *texts):
        """Send each text as an edit, without waiting in between. Returns the last one's diagnostics."""
        for text in texts:
            self.texts[name] = text
            self._version += 1
            params = types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(version=self._version, uri=self.uri(name)),
                [types.TextDocumentContentChangeWholeDocument(text)],
            )
            self.notify(self.client.text_document_did_change, params)
        return self._current(name)

    def save(self, name):
        (self.root / name).write_text(self.texts[name], encoding="utf-8")
        self.notify(self.client.text_document_did_save, types.DidSaveTextDocumentParams(self._id(name)))

    def close(self, name):
        self.notify(self.client.text_document_did_close, types.DidCloseTextDocumentParams(self._id(name)))

    def hover(self, name, line, character):
        params = types.HoverParams(self._id(name), types.Position(line, character))
        return self._call(self.client.text_document_hover_async, params)

    def actions(self, name, line, only=None):
        cursor = types.Position(line, 0)
        context = types.CodeActionContext([], only)
        params = types.CodeActionParams(self._id(name), types.Range(cursor, cursor), context)
        return list(self._call(self.client.text_document_code_action_async, params))

    def apply(self, name, action):
        text = self.texts[name]
        starts = [0, *(end.end() for end in re.finditer(r"\r\n?|\n", text))]

        def offset(position):
            rest = text[starts[position.line] :].encode("utf-16-le")
            return starts[position.line] + len(rest[: 2 * position.character].decode("utf-16-le"))

        edited = text
        for edit in reversed(action.edit.changes[self.uri(name)]):
            edited = edited[: offset(edit.range.start)] + edit.new_text + edited[offset(edit.range.end) :]
        return self.type(name, edited)

    def expect(self, name, wanted):
        """Wait until the document shows exactly these codes."""
        self._until(lambda: codes(self.published[self.uri(name)].diagnostics) == wanted)
        return self.published[self.uri(name)].diagnostics

    def _current(self, name):
        uri = self.uri(name)
        self._until(lambda: uri in self.published and self.published[uri].version == self._version)
        return list(self.published[uri].diagnostics)

    def _until(self, condition):
        async def wait():
            while not condition():
                await asyncio.sleep(0.005)

        self._call(wait)

    def _call(self, function, *arguments):
        async def call():
            async with asyncio.timeout(PATIENCE):
                return await function(*arguments)

        return self._runner.run(call())

    def _id(self, name):
        return types.TextDocumentIdentifier(self.uri(name))


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]
