"""Telling when two names are the same name in different styles."""

import re

WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_A-Za-z]+")


def words(name: str) -> list[str]:
    return [word.lower() for word in WORD.findall(name)]


def snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def styleless(name: str) -> str:
    """Equal for seckill_order, seckillOrder and Seckill-Order."""
    return "".join(words(name))


def loose(name: str) -> str:
    """Equal for singular and plural too."""
    return "".join(re.sub(r"(ie|y|e)$", "", re.sub(r"(?<!s)s$", "", word)).removesuffix("s") for word in words(name))
