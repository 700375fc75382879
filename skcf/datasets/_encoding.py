"""Which of Excel's encodings a file is in: chardet's verdict, where that can be trusted."""

import re

import chardet
import numpy as np

_UTF_16 = ["utf-16", "utf-16-le", "utf-16-be"]
_WESTERN = "cp1252"
_CODE_PAGES = [*(f"cp{page}" for page in (874, 932, 949, 950, *range(1250, 1258))), "gb18030"]
_SAMPLE_BYTES = 2**16
_RIVAL_SHARE = 0.4  # of the best score
_LEAST_EVIDENCE = 8  # bytes beyond ASCII. With fewer, chardet can take "Zoé" for Greek.


def is_utf8(text: bytes) -> bool:
    return text.isascii() or text.decode(errors="ignore").encode() == text


def detect_encoding(data: bytes) -> str:
    if b"\0" in data:
        found = chardet.detect(data, include_encodings=[*_UTF_16, "utf-8"], no_match_encoding=None)
        return found["encoding"] or "utf-8"
    if data.isascii():
        return "utf-8"
    # Digits and repeats would drown out the few cells that tell code pages apart.
    first = int(np.argmax(np.frombuffer(data, np.uint8) > 127))
    sample = data[data.rfind(b"\n", 0, first) + 1 : first + _SAMPLE_BYTES]
    cells = [cell for cell in dict.fromkeys(re.split(rb"[,;\t\r\n]", sample)) if not cell.isascii()]
    if 2 * sum(map(is_utf8, cells)) >= len(cells):
        return "utf-8"
    words = b" ".join(cells)
    scores = chardet.detect_all(words, True, include_encodings=_CODE_PAGES, compat_names=False)
    least = scores[0]["confidence"] * _RIVAL_SHARE
    likely = [score["encoding"] or "utf-8" for score in scores if score["confidence"] >= least]
    if _WESTERN in likely:
        return _WESTERN
    is_clear = len({words.decode(name, "ignore") for name in likely}) == 1
    if is_clear and sum(byte > 127 for byte in words) >= _LEAST_EVIDENCE:
        return likely[0]
    readings = [
        f"{cells[0][:40].decode(name, 'ignore')!r} in {name}" for name in [*likely, _WESTERN]
    ]
    line = data.count(b"\n", 0, first) + 1
    raise ValueError(f"line {line}: this could be {' or '.join(readings)}. Set encoding.")
