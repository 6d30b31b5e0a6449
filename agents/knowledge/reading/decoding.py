import charset_normalizer

from agents.knowledge.reading.passages import Unreadable


def decode(content: bytes) -> str:
    match = charset_normalizer.from_bytes(content).best()
    if match is None:
        raise Unreadable("The file is not text, or its encoding is unknown or mixed. Save it as UTF-8.")
    return str(match)
