"""A file's bytes as text."""

import codecs
import re

from socialjax.runtime.errors import UserError


def decode(data: bytes, origin: str) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif 0 in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8"
    remedy = "Save it as CSV or JSON Lines in UTF-8, or as xlsx."
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = data.decode("cp1252", errors="replace")
        # Almost any bytes are valid Windows-1252, but damaged UTF-8 and other scripts come out as runs of accents.
        partly_utf8 = not data[: error.start].isascii()
        if encoding != "utf-8" or partly_utf8 or re.search("\ufffd|[\xa1-\xff]{4}|Ã[\xa0-\xbf]|â€", text):
            line = data.count(b"\n", 0, error.start) + 1
            raise UserError(f"{origin}, line {line}: not UTF-8, UTF-16 or Windows-1252 text. {remedy}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{origin}, line {line}: a NUL character, which no text holds. {remedy}")
    # Joined files have a byte-order mark at the start of each part.
    return re.sub(r"\r\n?", "\n", text).replace("\n\ufeff", "\n").removeprefix("\ufeff")


def unfenced(text: str) -> str:
    """Without the code fence that a chat model puts round a file. The lines keep their numbers."""
    fenced = re.fullmatch(r"(\s*+)```\w*(\n.*\n)```\s*", text, re.S)
    return fenced[1] + fenced[2] if fenced else text
