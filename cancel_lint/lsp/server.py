"""The protocol's messages, and what each one sets off."""

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from cancel_lint import __version__
from cancel_lint.lsp import code_actions
from cancel_lint.lsp.diagnostics import SOURCE, hover_at
from cancel_lint.lsp.document import Document, path_of
from cancel_lint.lsp.publisher import Publisher
from cancel_lint.lsp.session import Session


class Server(LanguageServer):
    def __init__(self) -> None:
        # Whole texts, because pygls misplaces partial edits after a form feed or U+2028.
        super().__init__(SOURCE, __version__, text_document_sync_kind=types.TextDocumentSyncKind.Full)
        self.session = Session()
        self.publisher = Publisher(self, self.session)

    def take_text(self, uri: str) -> None:
        buffer = self.workspace.get_text_document(uri)
        self.session.update(Document(uri, buffer.source, buffer.version, self.workspace.position_codec))
        self.publisher.edited(uri)


server = Server()


def serve() -> None:
    """Speak the protocol on standard input and output, until the editor leaves."""
    server.start_io()


@server.feature(types.INITIALIZED)
def ask_for_file_events(_: types.InitializedParams) -> None:
    workspace = server.client_capabilities.workspace
    watching = workspace and workspace.did_change_watched_files
    if watching and watching.dynamic_registration:
        watchers = [types.FileSystemWatcher(pattern) for pattern in ("**/*.py", "**/pyproject.toml")]
        options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
        registration = types.Registration(SOURCE, types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        server.client_register_capability(types.RegistrationParams([registration]))


@server.feature(types.SHUTDOWN)
def shut_down(_: None) -> None:
    server.publisher.stop()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def did_open(params: types.DidOpenTextDocumentParams) -> None:
    opened = params.text_document
    if opened.language_id == "python" or opened.uri.endswith((".py", ".pyi", ".pyw")):
        server.take_text(opened.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def did_change(params: types.DidChangeTextDocumentParams) -> None:
    if (uri := params.text_document.uri) in server.session.documents:
        server.take_text(uri)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def did_save(params: types.DidSaveTextDocumentParams) -> None:
    uri = params.text_document.uri
    server.session.file_changed(path_of(uri))
    if uri in server.session.documents:
        server.publisher.edited(uri)
    else:
        server.publisher.refresh()


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def did_close(params: types.DidCloseTextDocumentParams) -> None:
    if (uri := params.text_document.uri) in server.session.documents:
        server.session.close(uri)
        server.publisher.closed(uri)


@server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def files_changed(params: types.DidChangeWatchedFilesParams) -> None:
    for change in params.changes:
        server.session.file_changed(path_of(change.uri))
    server.publisher.refresh()


@server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
def configuration_changed(_: types.DidChangeConfigurationParams) -> None:
    server.session.reload_settings()
    server.publisher.refresh()


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(params: types.HoverParams) -> types.Hover | None:
    if not (document := server.session.documents.get(params.text_document.uri)):
        return None
    return hover_at(params.position, document, server.session.verdict(document.uri).findings)


@server.feature(
    types.TEXT_DOCUMENT_CODE_ACTION,
    types.CodeActionOptions(code_action_kinds=[code_actions.QUICK_FIX, code_actions.FIX_ALL]),
)
def code_action(params: types.CodeActionParams) -> list[types.CodeAction]:
    if not (document := server.session.documents.get(params.text_document.uri)):
        return []
    findings = server.session.verdict(document.uri).findings
    only = params.context.only
    actions: list[types.CodeAction] = []
    if not only or code_actions.is_among(code_actions.QUICK_FIX, only):
        # By line, since editors ask about the cursor, wherever it is on the line.
        first, last = params.range.start.line + 1, params.range.end.line + 1
        for finding in findings:
            if finding.span.line <= last and first <= finding.span.end_line:
                actions += code_actions.quick_fixes(
                    finding, document, server.publisher.describe(finding, document)
                )
    if findings and only and code_actions.is_among(code_actions.FIX_ALL, only):
        actions += code_actions.fix_all(document, server.session.linter)
    return actions
