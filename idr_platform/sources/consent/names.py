"""Classify column and file names by what they say about consent.

A name is unambiguous only if it consists entirely of the words below. One unknown word could reverse its
meaning, so a name that has one is left for the user to map.
"""

import re
from enum import Enum, auto
from functools import lru_cache
from pathlib import PurePosixPath

from idr_platform.sources.cell_patterns import normalise_words
from idr_platform.sources.column_words import split_words, to_snake_case

MAX_NAME_LENGTH = 80
FILLER = (
    "is|has|can|may|to|of|for|from|the|all|any|by|via|me|be|flag|status|state|customer|buyer|user|person|member"
    "|custom|fields?|traits|context|properties|attributes|data|metadata|c|double|bulk|global|yn|list"
    "|communications?|messages?|materials?"
)
CHANNEL = "e?mails?|sms|texts?|whatsapp|calls?|phone|post|postal|direct|ads?|advertising|push"
TOPIC = "marketing|newsletters?|promo(?:s|tions?|tional)?|mailings?|werbung|publicite|publicidad|nieuwsbrief"
EXPLICIT_ASSENT = (
    "accepts?|accepted|allows?|allowed|consents?|consented|opt(?:ed|s)?in|subscribed?|subscription|subscriber"
    "|permission|einwilligung|consentement|consentimiento"
)
ASSENT = f"{EXPLICIT_ASSENT}|agreed?|ok|wants?|receives?|send|given|granted"
NEGATION = (
    "no(?!of|$)|not|non|dont|donot|doesnot|never|stop|keine?|nicht|sans|pasde|sin|geen|refuse[ds]?|decline[ds]?"
    "|rejects?|rejected|deny|denied|revoked|withdrawn|disabled?|excluded?|block(?:ed)?"
)
WITHDRAWAL = (
    "opt(?:ed|s)?outs?|unsubs?|unsubscribe[ds]?|unsubscribers|unsubscriptions?|(?:black|block|deny)list(?:ed)?"
    "|suppress(?:ed|ions?)?|dnc|abgemeldet|abmeldungen|desabonnes?|desinscrits?|afgemeld|werbesperre"
)
# Word stems in other languages that may state a withdrawal. They never suffice to interpret a name.
FOREIGN_WITHDRAWAL_CUE = (
    r"abgemeldet|abmeld|abbestell|sperrliste|d[eé]sabonn|d[eé]sinscri|afgemeld|afmeld|uitgeschreven|disiscri"
    r"|desuscri|descadastr|avregistrer|dad[oa]s? de baja|robinson ?list|lista robinson"
    r"|\b(ne pas|no|non|n[aã]o|nicht|niet) (contact[ae]r|contattare|contatar|kontaktieren|mailen|benaderen)"
    r"|wypisan|wypisa[lł]|czarn\w+ li[sś]|nie (kontaktowa|wysy[lł]a|dzwoni)|(brak|wycofan\w+|cofni\w+) zgod"
    r"|rezygnacj\w* z (newsl|subskr|mail|market)"
    r"|отпис[аок]|отказ\w* от (рассыл|подпис|реклам)|ч[её]рн\w+ спис|стоп.?лист"
    r"|не (беспокоить|звонить|писать|отправлять|рассылать)"
    r"|配信(停止|解除|拒否|不可|不要)|(購読|登録)解除|受信拒否|オプトアウト|ブラックリスト|(連絡|送付)(禁止|不可|不要)"
    r"|退[订訂]|取消(订阅|訂閱)|黑名[单單]|免打[扰擾]|[请請]勿(联系|聯繫|打扰|打擾)|拒[绝絕](营销|行銷|接收)"
)
LIST_REMOVAL_CUE = r"\b(removed?|deleted|excluded) from (the )?(list|e?mail list|mailing|newsletter)"
TIME = "date|time|timestamp|at|on|updated|changed|modified|last|utc"

_NEUTRAL = f"{FILLER}|{CHANNEL}|{TOPIC}"
_GRANT_NAME = re.compile(f"(?:{_NEUTRAL}|{ASSENT})+")
_GRANT_SUBJECT = re.compile(
    f".*(?:{TOPIC}).*|(?=.*(?:{CHANNEL})).*(?:{EXPLICIT_ASSENT}).*|(?:{FILLER})*(?:opt(?:ed)?in|subscribed)(?:{FILLER})*"
)
# These may name a discount or the origin of a sale, as `promo` and `from_newsletter` do.
_ATTRIBUTION_NAME = re.compile(
    f"(?:from|via|by)(?:{_NEUTRAL})+|(?:{FILLER}|promo(?:s|tions?|tional)?|mailing)+"
)
_WITHDRAWAL_NAME = re.compile(f"(?:{_NEUTRAL}|contact)*(?:{WITHDRAWAL})(?:{_NEUTRAL}|contact|{TIME})*")
_NEGATED_NAME = re.compile(
    f"(?:{_NEUTRAL}|{ASSENT})*(?:{NEGATION})(?:{_NEUTRAL}|{ASSENT}|contact|market|{TIME})*"
)
_NEGATED_SUBJECT = re.compile(
    f"{TOPIC}|consent|opt(?:ed)?in|subscribed|(?:donot|dont|never).*(?:{CHANNEL}|contact|market)"
)
_LIST_WORDS = (
    f"{_NEUTRAL}|contacts?|customers|users|members|profiles|people|addresses|export|master|latest|new"
)
_WITHDRAWAL_FILE_NAME = re.compile(
    f"(?:{_LIST_WORDS})*(?:{WITHDRAWAL}|donot(?:{CHANNEL})|(?:donot|no)(?:{TOPIC}|contact))(?:{_LIST_WORDS})*"
)
# The remaining patterns are searched in the words of a name, separated by spaces.
_WITHDRAWAL_CUE = re.compile(
    r"unsub|\bopt(ed|s)? ?out|optout|(black|block|deny) ?list|suppress|\bdn[cd]\b"
    rf"|{FOREIGN_WITHDRAWAL_CUE}|^(fecha (de )?)?bajas?$|^no ?mail$"
    r"|werbe|widerspruch|\b(do ?not|don ?t) ?(e?mail|contact|call|sms|text|market|send"
    r"|allow|disturb|solicit|sell|share|bulk|phone|post)"
    r"|^((is|contact|customer|user|e?mail|sms) )*(blocked|banned|barred|excluded)( at| on| date| flag)?$"
    rf"|{LIST_REMOVAL_CUE}|^(zablokowan|rezygnacj|sprzeciw)|заблокирован|^отказ$|ブロック済|拒否|拒收|屏蔽|拉黑"
)
_STRONG_CUE = re.compile(
    r"consent|\bopt(ed|s)? ?in\b|optin\b|newsletter|nieuwsbrief|subscribed|einwillig|consenso|werbung"
    r"|marketing (pref|status|permission|flag)|(e?mail|contact|communication) (pref|permission)"
    r"|\bzgod[ay]\b|subskryp|согласие|рассылк|メルマガ|メールマガジン|メール配信|配信(許可|希望|可否)|同意|订阅|訂閱"
)
_WEAK_CUE = re.compile(
    r"marketing|subscri|permission|gdpr|mailing( ?list|$)|(mail|contact|market)able|promo(tion)?s\b|offers"
    r"|spam"
    rf"|complain|bounce[ds]\b|hard ?bounce|\b({NEGATION}|ok|can|may|allow\w*|send|receives?|wants?)\b.*"
    rf"\b({CHANNEL}|contact)\b|\b({CHANNEL}|contact) ({NEGATION}|ok|enabled)\b"
)
_NEGATION_CUE = re.compile(rf"\b({NEGATION}|without|anti|out|off)\b")
_METADATA = re.compile(
    r"\b(campaign|source|method|ip|level|id|url|link|count|rate|token|version|title|fax|terms|cookies?|form)\b"
)
_OTHER_SUBJECT = re.compile(r"\b(privacy|analytics?|tracking|processing|medical|parental|photo|research)\b")
_PURPOSE_PATTERNS = {
    "sms": "sms|(?<!con)text|whatsapp",
    "calls": "call|phone|^dnc$",
    "ads": "advert|^ads?(consent|opt|user|personal)|targeting",
    "post": "post|directmail|donotmail",
    "push": "push",
    "analytics": "analytic|tracking|performance|functional",
}


class NameMeaning(Enum):
    GRANT = auto()  # yes grants marketing consent
    OPT_OUT = auto()  # yes withdraws it
    OTHER_GRANT = auto()  # yes agrees to something else, such as a privacy policy
    WITHDRAWAL_REASON = auto()
    UNCLEAR = auto()  # the column bears on consent, in an unknown way
    POSSIBLE = auto()  # it does if its values are yes and no
    UNRELATED = auto()


@lru_cache(maxsize=2**12)
def classify_column_name(name: str) -> NameMeaning:
    words = split_words(name)
    spaced_name = " ".join(words)
    folded_name = "".join(word for word in words if not word.isdigit())
    if re.search(r"\breasons?\b", spaced_name):
        return NameMeaning.WITHDRAWAL_REASON if _WITHDRAWAL_CUE.search(spaced_name) else NameMeaning.UNRELATED
    if _METADATA.search(spaced_name):
        is_origin = re.search(r"\b(campaign|source|method)$", spaced_name)
        if is_origin and _WITHDRAWAL_CUE.search(spaced_name):
            return NameMeaning.WITHDRAWAL_REASON
        return NameMeaning.UNRELATED
    if len(folded_name) <= MAX_NAME_LENGTH:
        if _WITHDRAWAL_NAME.fullmatch(folded_name) or (
            _NEGATED_NAME.fullmatch(folded_name) and _NEGATED_SUBJECT.search(folded_name)
        ):
            return NameMeaning.OPT_OUT
        is_grant = _GRANT_NAME.fullmatch(folded_name) and _GRANT_SUBJECT.fullmatch(folded_name)
        if is_grant and not _ATTRIBUTION_NAME.fullmatch(folded_name):
            return NameMeaning.GRANT
    if has_withdrawal_word(name):
        return NameMeaning.UNCLEAR
    if _search_name(_STRONG_CUE, name):
        is_other = _OTHER_SUBJECT.search(spaced_name) and not re.search(f"{TOPIC}|mail|sms", folded_name)
        return NameMeaning.OTHER_GRANT if is_other and not is_negated(name) else NameMeaning.UNCLEAR
    return NameMeaning.POSSIBLE if _WEAK_CUE.search(spaced_name) else NameMeaning.UNRELATED


def _search_name(pattern: re.Pattern[str], name: str) -> bool:
    """Return whether `pattern` occurs in the words of `name`, transliterated or in their own script."""
    return bool(pattern.search(" ".join(split_words(name))) or pattern.search(normalise_words(name)))


def has_withdrawal_word(name: str) -> bool:
    """Return whether the column or file `name` has a word that may state a withdrawal."""
    return _search_name(_WITHDRAWAL_CUE, name)


def is_negated(name: str) -> bool:
    """Return whether the column name has a word that may reverse the meaning of yes."""
    spaced_name = " ".join(split_words(name))
    return bool(_NEGATION_CUE.search(spaced_name) or has_withdrawal_word(name))


def classify_file_name(name: str) -> NameMeaning:
    """Return OPT_OUT for a list of withdrawals, UNCLEAR for a name that may be one, or else UNRELATED."""
    stem = re.sub(r"(\.[A-Za-z]\w{1,6})+$", "", PurePosixPath(name).name)
    # Dates, counters and export ids carry no meaning.
    words = split_words(" ".join(part for part in re.split(r"[\W_]+", stem) if not re.search(r"\d", part)))
    folded_name = "".join(words)
    if len(folded_name) <= MAX_NAME_LENGTH and _WITHDRAWAL_FILE_NAME.fullmatch(folded_name):
        return NameMeaning.OPT_OUT
    spaced_name = " ".join(split_words(stem))
    has_cue = has_withdrawal_word(stem) or re.search(
        rf"\b(bounce[ds]|complaints?|spam|blocked|exclusions?|no ({CHANNEL}))\b", spaced_name
    )
    return NameMeaning.UNCLEAR if has_cue else NameMeaning.UNRELATED


def select_file_name(input_name: str) -> str:
    """Return the value of `$file`: the last part of `input_name` that bears on consent, or the file name.

    Hive partition directories are skipped, because they are read as columns.
    """
    *directories, file_name = input_name.split("/")
    names = [file_name, *(name for name in reversed(directories) if "=" not in name)]
    return next((name for name in names if classify_file_name(name) is not NameMeaning.UNRELATED), file_name)


def split_time_words(name: str) -> tuple[str, bool]:
    """Return the folded `name` without trailing words such as `updated at`, and whether it had any."""
    words = split_words(name)
    word_count = len(words)
    while words and re.fullmatch(TIME, words[-1]):
        words.pop()
    return "".join(words), len(words) < word_count


def is_grant_time_name(name: str) -> bool:
    """Return whether a time column, such as `opt_in_date`, cannot date a withdrawal."""
    spaced_name = " ".join(split_words(name))
    return bool(
        re.search(r"\bopt(ed)? ?in|\bsubscribed?\b|sign(ed)? ?up|confirm|given|granted", spaced_name)
        and not re.search("updated|changed|modified", spaced_name)
    )


def is_withdrawal_time_name(name: str) -> bool:
    """Return whether a time column, such as `unsubscribed_at`, cannot date a grant."""
    return is_negated(name)


def infer_purpose(name: str, default: str = "email") -> str:
    """Return the channel that the column or file `name` refers to, or `default`."""
    folded_name = "".join(split_words(name))
    return next(
        (purpose for purpose, pattern in _PURPOSE_PATTERNS.items() if re.search(pattern, folded_name)),
        default,
    )


def infer_category_purpose(category: str) -> str:
    """Return the purpose of a Segment consent category. A cookie banner's "Marketing" is not email."""
    is_email = re.search("mail|newsletter", category.casefold())
    return infer_purpose(category, "email" if is_email else to_snake_case(category))
