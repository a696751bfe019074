"""Lists of ranks as users type them."""

import re

from hpcprof.errors import HpcprofError


def parse_ranks(text: str) -> list[range]:
    """As in "0-3,7"."""
    if not re.fullmatch(r"[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*", text):
        raise HpcprofError(f"{text!r} is not a list of ranks such as 0-3,7")
    bounds = ([int(word) for word in item.split("-")] for item in text.split(","))
    return [range(min(pair), max(pair) + 1) for pair in bounds]
