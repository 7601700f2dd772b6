"""The failure that stops a run. A file that cannot be checked is a finding instead."""


class UsageError(Exception):
    """A path, code, setting or baseline is wrong. The message names it."""


def suggestion(word: str, known: list[str]) -> str:
    """The end of a message about a misspelt `word`."""
    from difflib import get_close_matches

    return "".join(f"; did you mean `{match}`?" for match in get_close_matches(word, known, n=1))
