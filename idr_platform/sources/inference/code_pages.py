"""Chooses the Windows code page of a file from its region and from the script of its values."""

import codecs
import re

import chardet

from idr_platform.sources.inference.region import CODE_PAGES
from idr_platform.sources.readers.text import DEFAULT_CODE_PAGE, MOJIBAKE_SAMPLE_BYTES

SCRIPT_CODE_PAGES = ("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "gb18030", "cp949", "big5")
# Latin words have a few accented letters. In other scripts, most bytes of a word are not ASCII.
MIN_NON_ASCII_FRACTION = 0.6
MIN_DISTINCT_WORD_COUNT = 3


def infer_code_page(head: bytes, region: str) -> str:
    """Return the code page of `region`, unless that is Latin and the words in `head` are in another script.

    Latin code pages are not told apart, because names are too short for statistical detection.
    """
    regional = CODE_PAGES.get(region, DEFAULT_CODE_PAGE)
    words = set(re.findall(rb"[A-Za-z\x80-\xff]{2,}", head[:MOJIBAKE_SAMPLE_BYTES]))
    non_ascii_words = sorted(word for word in words if not word.isascii())
    if regional in SCRIPT_CODE_PAGES or len(non_ascii_words) < MIN_DISTINCT_WORD_COUNT:
        return regional
    letters = b"".join(non_ascii_words)
    if sum(byte > 0x7F for byte in letters) < MIN_NON_ASCII_FRACTION * len(letters):
        return regional
    detected = chardet.detect(
        b" ".join(non_ascii_words),
        include_encodings=[*SCRIPT_CODE_PAGES, regional],
        no_match_encoding=regional,
    )["encoding"]
    code_page = codecs.lookup(detected or regional).name
    return code_page if code_page in SCRIPT_CODE_PAGES else regional
