"""Checks the nesting depth of JSON text without parsing it."""

from itertools import accumulate

_DEPTH_CHANGES = dict.fromkeys(b"[{", 1) | dict.fromkeys(b"]}", -1)
_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - {*_DEPTH_CHANGES, *b'"'})


def exceeds_json_depth(document: bytes, max_depth: int) -> bool:
    """Return whether arrays and objects in the UTF-8 `document` nest more than `max_depth` levels deep.

    Brackets inside strings are ignored. `document` need not be valid JSON.
    """
    without_escapes = document.replace(b"\\\\", b"").replace(b'\\"', b"")
    quotes_and_brackets = without_escapes.translate(None, _NON_STRUCTURAL_BYTES)
    # Most strings contain no bracket. Dropping them first keeps the split short.
    segments = quotes_and_brackets.replace(b'""', b"").split(b'"')
    brackets_outside_strings = b"".join(segments[::2])
    depths = accumulate(map(_DEPTH_CHANGES.__getitem__, brackets_outside_strings))
    return max_depth + 1 in depths
