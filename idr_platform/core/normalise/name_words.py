"""Titles, suffixes, particles and placeholder words in names. All are keys, as made by `text.make_key`."""

import re
from functools import lru_cache

from idr_platform.core.normalise.placeholders import NULL_MARKERS
from idr_platform.core.normalise.text import make_key


def split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


UNAMBIGUOUS_TITLES = split_words(
    "mr mrs ms miss mx mister dr doctor prof professor sir dame rev revd reverend honourable honorable rt"
    " capt captain lt sgt cpl cmdr mme mlle monsieur madame madam herr frau sra srta senor senora dott dhr"
    " mevr"
)
# The added words are also given names, so they count as titles only before a full name.
TITLES = UNAMBIGUOUS_TITLES | split_words(
    "hon col lord lady master father fr sister sr major maj general gen judge rabbi pastor ing"
)
# Titles that nameparser lacks. Those in the second set are names unless they end in a full stop.
REGIONAL_TITLES = split_words(
    "smt shri shrimati srimati sushri pani sayin bayan ibu bapak puan encik dottssa sigra profssa dna herrn"
    " mevrouw meneer senhor senhora senorita signor signora гн гжа"
)
ABBREVIATED_TITLES = split_words("sig sri kum km med dent dipl mag mgr lic avv arch adv ir drs sh pt")
CONJUNCTIONS = split_words("and & + / und et y e en")
# Given names that are completed by the next word: Abdul Rahman.
BOUND_GIVEN_NAMES = split_words("abd abdul abdal abdel abdur abdus abu abou umm عبد ابو")
EAST_ASIAN_SURNAMES = split_words(
    "wang li zhang liu chen yang huang zhao wu zhou xu sun ma zhu hu guo he gao lin luo zheng liang xie song"
    " tang han feng deng cao zeng tian dong pan cai jiang yu du ye cheng su lu ding shen yao cui zhong liao"
    " chan wong leung cheung lau ng chow tsang kwok lam ho chang hsu hsieh tsai kuo tan lim goh ong teo koh"
    " kim lee park choi jung jeong chung kang cho yoon jang oh seo shin kwon hwang ahn yoo ryu jeon bae baek"
)
_PINYIN_SYLLABLE = "(?:[zcs]h|ts|hs|[bpmfdtnlgkhjqxrzcswy])?(?:[iu]?(?:ai|ao|ei|ou|[aeo])|[iu]|ui)(?:ng?)?"
_KOREAN_SYLLABLE = "(?:ch|sh|[bdghjkmnrst])?[yw]?(?:ae|eo|eu|oo|ee|ou|[aeiou])(?:ng|[klmn])?"
EAST_ASIAN_GIVEN_NAME = re.compile(f"(?:{_PINYIN_SYLLABLE}|{_KOREAN_SYLLABLE}){{1,2}}")
# A particle and a second given name that would otherwise start the surname: María del Carmen.
GIVEN_NAME_PARTICLES = split_words("de del da das do dos la las los")
DEVOTIONAL_NAMES = split_words(
    "carmen pilar rosario mar angeles dolores mercedes jesus fatima lourdes conceicao carmo graca socorro"
    " consuelo rocio guadalupe luz nieves refugio"
)
SURNAMES_USED_AS_GIVEN_NAMES = split_words("kim lee lin han park jung sun su lu yu chan shin")
DISTINCTIVE_VIETNAMESE_SURNAMES = split_words("nguyen tran pham huynh phan bui ngo truong luong vuong")
VIETNAMESE_SURNAMES = DISTINCTIVE_VIETNAMESE_SURNAMES | split_words(
    "le hoang vu vo dang do ho duong ly dinh trinh dao doan luu cao mai lam ha"
)
GENERATIONAL_SUFFIXES = {
    **dict.fromkeys(("jr", "jnr", "junior", "filho"), "jr"),
    **dict.fromkeys(("sr", "snr", "senior"), "sr"),
    **{"ii": "ii", "2nd": "ii", "iii": "iii", "3rd": "iii", "iv": "iv", "4th": "iv", "v": "v", "i": "i"},
}
QUALIFICATIONS = split_words("phd md dds dmd dvm esq esquire cpa mba rn jd obe mbe cbe qc kc")
PARTICLES = split_words(
    "van von vom zu zur der den de del della dela degli di da das dos du des la le las los ter ten op het"
    " al el bin binti bint ibn st mc mac"
)
_PARTICLE_PREFIX = re.compile(rf"\b({'|'.join(sorted(PARTICLES))}|o|d|t) (?=\w)")

# A name that consists only of these words is a placeholder: "Guest Customer", "Lady of the house".
_PLACEHOLDER_WORDS = split_words(
    "guest customer client user test testing anonymous anon unknown unnamed noname name first last"
    " firstname lastname surname given no not none dont know refused declined provided available walk"
    " walkin in cash sale valued default dummy sample deleted redacted account current resident occupant"
    " respondent owner homeowner of the house home household lady gentleman man woman male female adult"
    " child minor baby boy girl kid mother father mom dad wife husband spouse daughter son sister brother"
    " person friend fnu lnu nmn nmi asdf"
    " nephew niece cousin uncle aunt grandson granddaughter grandchild grandma grandpa hijo hija esposo"
    " esposa oldest youngest partner roommate tenant inmate patient student member subscriber visitor"
)
# Placeholder words that are real names when they are the whole value.
_VALID_GIVEN_NAMES = split_words("man son in no the lady baby cash")
AMBIGUOUS_SURNAMES = split_words(
    "guest house home child friend cash sale last person male kid test walk minor sample husband cousin"
)
_VALID_SURNAMES = AMBIGUOUS_SURNAMES | split_words("man son in no the boy")
_NULL_MARKER_KEYS = frozenset(make_key(text) for text in NULL_MARKERS) - {"n", "name", "value", "num", "ref"}
# Only letter case distinguishes these names from the null markers of databases and data frames.
_CASE_SENSITIVE_NAMES = ("Na", "Nan", "Nil")

RESERVED_WORDS = sorted(
    TITLES | set(GENERATIONAL_SUFFIXES) | QUALIFICATIONS | PARTICLES | _PLACEHOLDER_WORDS | _NULL_MARKER_KEYS
)
# A full name that starts with one of these words may have a title, another order or a compound given name.
SPECIAL_FIRST_WORDS = sorted(
    TITLES | REGIONAL_TITLES | BOUND_GIVEN_NAMES | EAST_ASIAN_SURNAMES | VIETNAMESE_SURNAMES
)


@lru_cache(maxsize=1 << 16)
def make_token_key(token: str) -> str:
    """Return the key of one word, without the spaces that its punctuation would become."""
    return make_key(token).replace(" ", "")


def is_placeholder_name(text: str, *, is_surname: bool) -> bool:
    """Return whether the cleaned `text` is a placeholder, a number or an email address instead of a name."""
    key = make_key(text)
    if text in _CASE_SENSITIVE_NAMES or key in (_VALID_SURNAMES if is_surname else _VALID_GIVEN_NAMES):
        return False
    if is_surname and (text == "Null" or key == "blank"):
        return False
    if key in _NULL_MARKER_KEYS or text == "\\N" or text.startswith("#") or "@" in text or len(text) > 200:
        return True
    return _PLACEHOLDER_WORDS.issuperset(key.split()) or not any(map(str.isalpha, key))


def join_particles(key: str) -> str:
    """Join particles to the next word, so that "de la cruz" equals "delacruz" and "o brien" "obrien"."""
    return _PARTICLE_PREFIX.sub(r"\1", key) if " " in key else key
