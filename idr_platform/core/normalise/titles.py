"""Recognises titles in many languages, and the gender that a title implies."""

from functools import cache

import polars as pl

from idr_platform.core.normalise import name_words as words
from idr_platform.core.normalise.given_names import is_known_name
from idr_platform.core.normalise.name_words import make_token_key
from idr_platform.core.normalise.series import apply_where, map_values

_LEXICON_KINDS = ("salutation", "academic", "religious", "style", "nobility", "military")
_GENDER_BY_TITLE = {
    **dict.fromkeys(
        words.split_words("mr mister sir herr herrn monsieur senor senhor signor dhr shri гн"), "male"
    ),
    **dict.fromkeys(
        words.split_words(
            "mrs ms miss frau mme mlle madame mademoiselle sra srta senora senorita senhora signora sigra"
            " dottssa mevr mevrouw smt shrimati pani гжа"
        ),
        "female",
    ),
}
_CONJUNCTION = r"(?i)[&/+]|\s(?:and|und|et|y|e|en)\s"
_TITLE_PREFIX = (
    r"(?i)^\s*(?:m(?:rs?|s|iss|ister|me|lle|ad\w+|onsieur|evr\w*)"
    r"|s(?:ir|r\w+|e[nñ]\w+|ig[n.]\w+|hri\w*|mt)|herrn?|frau|dhr|dott\.?ssa|pani|г-\w+)(?:[. ]|$)"
)


def count_leading_titles(tokens: list[str]) -> int:
    """Return how many of `tokens` are titles before the name, including the "and" of "Mr. and Mrs."."""
    count = 0
    for index, token in enumerate(tokens[:-1]):
        if _is_title(token, precedes_full_name=len(tokens) - index > 2):
            count = index + 1
        elif not (index == count > 0 and token.lower() in words.CONJUNCTIONS):
            break
    return count


def _is_title(token: str, *, precedes_full_name: bool) -> bool:
    key = make_token_key(token)
    if key in words.UNAMBIGUOUS_TITLES or key in words.REGIONAL_TITLES or token.lower() == "doña":
        return True
    if key in words.TITLES:
        return precedes_full_name
    if key in words.ABBREVIATED_TITLES:
        return token.endswith(".")
    return len(key) > 2 and precedes_full_name and not is_known_name(key) and key in _load_lexicon_titles()


@cache
def _load_lexicon_titles() -> frozenset[str]:
    """Return the keys of nameparser's titles that it does not also list as names."""
    from nameparser import Lexicon  # slow import that names of two words do not need

    lexicon = Lexicon.default()
    titles = {make_token_key(word) for kind in _LEXICON_KINDS for word in lexicon.words(kind=kind)}
    return frozenset(titles.difference(map(make_token_key, lexicon.words(kind="name"))))


def strip_title_column(values: pl.Series) -> pl.Series:
    """Remove the titles before each given name in `values`."""

    def strip_titles(text: str) -> str:
        tokens = text.split()
        return " ".join(tokens[count_leading_titles(tokens) :])

    has_several_words = values.str.contains(" ", literal=True)
    return apply_where(values, has_several_words, values, lambda subset: map_values(subset, strip_titles))


def infer_title_genders(values: pl.Series) -> pl.Series:
    """Return the gender that the first word of each value implies as a title. A couple gives null."""
    genders = values.clear(len(values))
    indices = values.str.contains(_TITLE_PREFIX).arg_true()
    if indices.is_empty():
        return genders
    titled = values.gather(indices)
    titles = titled.str.extract(r"(\S+)").scatter(titled.str.contains(_CONJUNCTION).arg_true(), None)
    return genders.scatter(
        indices, map_values(titles, lambda title: _GENDER_BY_TITLE.get(make_token_key(title)))
    )
