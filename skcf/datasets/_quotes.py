"""Quotes in delimited text. Only one that opens a field has a meaning for CSV parsers."""

import re

_OPENING = rb"""
    " (?: (?<![^SEP\n]") | (?<=SEP[ ]") )
"""
_CLOSING = rb"""
    [^"\n]*+ (?:""[^"\n]*+)*+ "
"""


def without_quoted_fields(text: bytes, sep: str) -> bytes:
    """The text with a stand-in for each quoted field that stays on one line."""
    return _compiled(_OPENING + _CLOSING, sep).sub(b"_", text)


def with_quotes_escaped(text: bytes, sep: str) -> bytes:
    """Quote each field such as `"Live" Cats`, whose own quotes CSV parsers would drop."""
    if len(sep) > 1 or b'"' not in text:
        return text
    start, tail = rb'(?![ ]*SEP) [^"\r\n]', rb"(?!SEP) [ ]*+ [^SEP\r\n] [^SEP\r\n]*"
    pattern = _compiled(_OPENING + start + _CLOSING + tail, sep)
    return pattern.sub(lambda field: b'"%s"' % field[0].replace(b'"', b'""'), text)


def _compiled(pattern: bytes, sep: str) -> re.Pattern[bytes]:
    return re.compile(pattern.replace(b"SEP", rb"\x%02x" % ord(sep)), re.VERBOSE)
