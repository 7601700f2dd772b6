"""Finds, from text alone, the project's own names that may stand for a trigger."""


def indirect_triggers(texts: list[str], spawners: str) -> list[str]:
    return []
