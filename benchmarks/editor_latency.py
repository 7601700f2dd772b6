"""Times the language server from an edit to its diagnostics, through a real client and pipes."""

import ast
import asyncio
import time
from pathlib import Path

from commands import SCRIPTS
from lsprotocol import types
from pygls.lsp.client import LanguageClient

_KEYSTROKE_GAP = 0.05


def edited_texts(text: str, count: int) -> list[str]:
    """Each has a new statement in another async function. All are valid, so all are fully analysed."""
    lines = text.split("\n")
    ends = [node.body[-1] for node in ast.walk(ast.parse(text)) if isinstance(node, ast.AsyncFunctionDef)]
    places = [
        node
        for node in ends
        if not lines[node.lineno - 1][: node.col_offset].strip() and not hasattr(node, "decorator_list")
    ]
    texts = []
    for number in range(count):
        place = places[number % len(places)]
        statement = f"{lines[place.lineno - 1][: place.col_offset]}edit = {number}"
        texts.append("\n".join([*lines[: place.lineno - 1], statement, *lines[place.lineno - 1 :]]))
    return texts


async def edit_latencies(path: Path, count: int) -> list[float]:
    """In seconds. Opening the file is not counted."""
    client = LanguageClient("benchmark", "1")
    published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()

    @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def receive(params: types.PublishDiagnosticsParams) -> None:
        published.put_nowait(params)

    async def diagnostics(version: int) -> None:
        async with asyncio.timeout(60):
            while (params := await published.get()).version != version:
                pass
        if any(found.severity == types.DiagnosticSeverity.Error for found in params.diagnostics):
            raise SystemExit(f"the server did not check {path}: {params.diagnostics}")

    await client.start_io(str(SCRIPTS / "cancel-lint"), "server")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    client.initialized(types.InitializedParams())
    uri, text = path.as_uri(), path.read_text(encoding="utf-8")
    client.text_document_did_open(
        types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "python", 0, text))
    )
    await diagnostics(0)
    latencies = []
    for version, edited in enumerate(edited_texts(text, count), 1):
        await asyncio.sleep(_KEYSTROKE_GAP)
        started = time.perf_counter()
        client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(version=version, uri=uri),
                [types.TextDocumentContentChangeWholeDocument(edited)],
            )
        )
        await diagnostics(version)
        latencies.append(time.perf_counter() - started)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()  # type: ignore[no-untyped-call]
    return latencies
