"""Text from users or models, on its way into a terminal or a table."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+")


def printable(text: str) -> str:
    """It can neither steer a terminal nor start a line."""
    return _CONTROL.sub(" ", text)
