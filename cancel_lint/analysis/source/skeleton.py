"""Source text with its comments and string contents blanked, so that patterns match only code.

The standard tokenizer cannot do this: it knows only the running interpreter's f-strings.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

Replacement = tuple[int, int, str]  # start, end, new text

NAME = r"[\w\x80-\U0010ffff]+"

_QUOTES = ("'''", '"""', "'", '"')
_NOT_CODE = "|".join((r"#.*", r"\\\n", *_QUOTES))
_IN_CODE = re.compile(_NOT_CODE)
_IN_FIELD = re.compile(_NOT_CODE + r"|[][(){}:]")
_TEMPLATE_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_BRACKET = re.compile(r"[][(){}]")


def _body(quote: str, stops: str = "", escape: str = r"\\.") -> str:
    """A pattern for string contents, as far as the closing quote or one of `stops`."""
    if len(quote) == 1:
        return rf"(?s:[^\\\n{quote}{stops}]+|{escape})*+"
    return rf"(?s:[^\\{quote[0]}{stops}]+|{escape}|(?!{quote}){quote[0]})*+"


class Skeleton:
    """`code` has the offsets of the text. A string is one `"` there, and its fields stay as code.

    Tabs, form feeds and line continuations are spaces.
    """

    def __init__(self, text: str) -> None:
        scanner = _Scanner(text)
        # No parser gets past such a point either, so the rest can stay as it is.
        with suppress(_UnterminatedError, RecursionError):
            scanner.code(0)
        self.text = text
        self.code = self.replaced(scanner.blanks).replace("\t", " ").replace("\f", " ")
        self.templates = scanner.templates  # the outermost f-strings and t-strings, from their prefix on
        self._closers: dict[int, int] = {}

    def closer(self, opener: int) -> int:
        """The offset of the bracket that closes the one at `opener`, or the end of the text."""
        if opener not in self._closers:
            # Inner pairs are remembered too, or deep nesting would take quadratic time.
            unclosed = []
            for bracket in _BRACKET.finditer(self.code, opener):
                if bracket[0] in "([{":
                    unclosed.append(bracket.start())
                else:
                    self._closers[unclosed.pop()] = bracket.start()
                    if not unclosed:
                        break
            self._closers.update(dict.fromkeys(unclosed, len(self.code)))
        return self._closers[opener]

    def outside_brackets(self, start: int, marks: str) -> Iterator[re.Match[str]]:
        """Matches of `marks` from `start` on, skipping inner brackets, until the enclosing one closes."""
        pattern = re.compile(rf"{marks}|{_BRACKET.pattern}")
        while (found := pattern.search(self.code, start)) and found[0] not in ")]}":
            if found[0] in "([{":
                start = self.closer(found.start()) + 1
            else:
                yield found
                start = found.end()

    def starts_statement(self, offset: int) -> bool:
        while offset and self.code[offset - 1] == " ":
            offset -= 1
        return offset == 0 or self.code[offset - 1] in "\n;:"

    def replaced(self, replacements: Iterable[Replacement]) -> str:
        """The text with the replacements made. One that lies inside another is dropped."""
        pieces: list[str] = []
        done = 0
        for start, end, new in sorted(replacements, key=lambda span: (span[0], -span[1])):
            if start >= done:
                pieces += (self.text[done:start], new)
                done = end
        return "".join(pieces) + self.text[done:]


class _UnterminatedError(Exception):
    pass


class _Scanner:
    """Each method starts at an offset, and returns the offset after what it has read."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.blanks: list[Replacement] = []
        self.templates: list[tuple[int, int]] = []

    def code(self, at: int, enclosing: str = "") -> int:
        """Read the module, or one field of a template whose quote is `enclosing`."""
        search = (_IN_FIELD if enclosing else _IN_CODE).search
        depth = 0
        while found := search(self.text, at):
            mark = found[0]
            start, at = found.span()
            if mark[0] in "#\\":
                self._blank(start, at)
            elif mark in _QUOTES:
                at = self._string(start, mark, outermost=not enclosing)
            elif mark in "([{":
                depth += 1
            elif depth:
                depth -= mark != ":"
            else:
                return self._template(at, at, enclosing, "}") if mark == ":" else at
        if enclosing:
            raise _UnterminatedError
        return len(self.text)

    def _string(self, start: int, quote: str, *, outermost: bool) -> int:
        self.blanks.append((start, start + 1, '"'))
        inside = start + len(quote)
        if prefix := _TEMPLATE_PREFIX.search(self.text, max(start - 2, 0), start):
            end = self._template(start + 1, inside, quote, quote)
            if outermost:
                self.templates.append((prefix.start(), end))
            return end
        if not (rest := _PLAIN_STRING[quote].match(self.text, inside)):
            raise _UnterminatedError
        self._blank(start + 1, rest.end())
        return rest.end()

    def _template(self, blank_from: int, at: int, quote: str, closer: str) -> int:
        """Read literal parts and fields: a whole template, or the format spec that "}" closes."""
        while part := _TEMPLATE_PART[quote].match(self.text, at):
            at = part.end()
            if part[1] == closer:
                self._blank(blank_from, at if closer == quote else at - 1)
                return at
            if closer == quote and self.text.startswith(part[1], at):
                at += 1  # a doubled brace
            elif part[1] == "{":
                self._blank(blank_from, at - 1)
                blank_from = at = self.code(at, quote)
            else:
                break
        raise _UnterminatedError

    def _blank(self, start: int, end: int) -> None:
        self.blanks.append((start, end, " " * (end - start)))


_PLAIN_STRING = {quote: re.compile(_body(quote) + quote) for quote in _QUOTES}
# A backslash does not escape a brace. The name in "\N{...}" reads as a field, which does no harm.
_TEMPLATE_PART = {
    quote: re.compile(_body(quote, "{}", r"\\[^{}]?") + f"([{{}}]|{quote})") for quote in _QUOTES
}
