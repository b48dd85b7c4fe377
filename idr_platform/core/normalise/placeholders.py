"""Detects placeholders: values that are entered when the real value is unknown."""

import hashlib

import polars as pl

# Null markers for any field, in lower case.
_NULL_MARKERS_TEXT = (
    "null|none|nil|nan|na|n/a|n.a.|n a|#n/a|<na>|<null>|(null)|(none)|\\n|undefined|unknown|unk|missing"
    "|empty|blank|(blank)|not set|(not set)|notset|not_set|not available|not applicable|not provided"
    "|not given|not known|not specified|unspecified|unavailable|none given|tbd|tba|redacted|[redacted]"
    "|deleted|refused|declined|withheld|xxx|xxxx|#value!|#ref!|#name?|#num!|#div/0!|#null!|#error!"
)
NULL_MARKERS = _NULL_MARKERS_TEXT.split("|")
_PLACEHOLDER_IDS = (
    "-1|anonymous|anon|guest|default|test|true|false|id|email|user|userid|user_id|distinctid|distinct_id"
    "|anonymous_id|anonymousid|device_id|deviceid|not_authenticated|unauthenticated|{}|[]|[object object]"
    # Ids that many Android devices share.
    "|9774d56d682e549c|android|deface|02:00:00:00:00:00|ffffffff-ffff-ffff-ffff-ffffffffffff"
)
_PLACEHOLDER_LOCAL_PARTS = (
    "no[._-]?e?[._-]?mail(?:address)?|none|null|undefined|unknown|nobody|n/a"
    "|not[._-]?(?:provided|given|available)|no[._-]?thanks|refused|declined|anonymous|placeholder|dummy|fake"
    "|redacted|deleted|mailer-daemon|asdf|x{3,}"
    "|keine(?:[._-]?e?mail)?|aucune?|pas[._-]?de[._-]?mail|sin[._-]?correo|no[._-]?tiene|nao[._-]?tem|nessuna"
)
# Senders add a qualifier to these: `no-reply-orders`, `shop.noreply`.
_NO_REPLY_LOCAL_PART = r"(?:[^@]*[._+-])?(?:no|do[._-]?not)[._-]?reply(?:[._+0-9-][^@]*)?"
_GENERIC_LOCAL_PARTS = "testing|no|na|abc|123|guest|email|example|sample|your(?:name|email)?"
_PLACEHOLDER_DOMAINS = "test|no|na|null|unknown|fake|abc|123|example|domain|email|guest"
_PLACEHOLDER_EMAIL = (
    rf"^(?:{_PLACEHOLDER_LOCAL_PARTS}|test)@|^(?:{_GENERIC_LOCAL_PARTS})@(?:{_PLACEHOLDER_DOMAINS})\.[a-z.]+$|^[^@]*@(?:no-?e?mail|none)\.[a-z]+$"
    rf"|^{_NO_REPLY_LOCAL_PART}@"
    r"|^(?:a@a|x@x|customer@customer|user@user|mail@mail)\.com$"
)
_PLACEHOLDER_PHONE = (
    rf"^\+[0-9]{{1,3}}(?:{'|'.join(f'{digit}{{8,}}' for digit in range(10))}|0?1234567890?|0?9876543210?)$"
    r"|^\+1(?:000[0-9]{7}|[0-9]{3}(?:0000000|9999999)|1231231234)$"
)
# A source that hashes a column also hashes its blanks and placeholders.
_PLACEHOLDER_DIGESTS = [
    hashlib.sha256(text.encode()).hexdigest()
    for text in (
        "",
        " ",
        *NULL_MARKERS[:6],
        "undefined",
        "unknown",
        "test@test.com",
        "0000000000",
        "+10000000000",
    )
]


def is_placeholder(type_: str, values: pl.Expr) -> pl.Expr:
    """Return whether each normalised identifier of `type_` is a placeholder, which must not link.

    The result is false for null.
    """
    if type_ in ("email", "phone"):
        pattern = _PLACEHOLDER_EMAIL if type_ == "email" else _PLACEHOLDER_PHONE
        pattern = f"{pattern}|^(?:{'|'.join(_PLACEHOLDER_DIGESTS)})$"
    else:
        words = "|".join(pl.escape_regex(word) for word in (*NULL_MARKERS, *_PLACEHOLDER_IDS.split("|")))
        pattern = rf"""^["']?(?:(?i-u:{words})|[0-]*|[?._*-]+)["']?$"""
    return values.cast(pl.String).str.contains(pattern).fill_null(False)
