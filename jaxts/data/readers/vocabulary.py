"""The customary names of columns and months, and the spellings of numbers, dates and missing values."""

import re
import unicodedata
from enum import Enum
from functools import lru_cache


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TIME_PART_NAMES = {
    "year": _split_words("year yr yyyy jahr annee an ano anno jaar rok год 年"),
    "quarter": _split_words("quarter qtr quartal trimestre"),
    "month": _split_words("month mo mon mnth monat mois mes mese maand месяц 月"),
    "week": _split_words("week wk woche kw semaine semana"),
    "day": _split_words("day dy dayofmonth tag jour dia giorno dag день 日"),
    "hour": _split_words("hour hr hh hourending stunde heure hora ora uur час"),
    "minute": _split_words("minute minutes min minuto"),
    "second": _split_words("second seconds sec sekunde"),
}
DATE_NAMES = _split_words(
    "ds date dates datetime timestamp time ts dt period yearmonth epoch unixtime when createdat starttime opentime "
    "datum zeit zeitstempel fecha data tiempo periode periodo tarih дата время 日付 日期 时间 날짜"
)
STEP_NAMES = _split_words("t step steps timestep timeidx timeindex")
TIME_NAMES = DATE_NAMES.union(
    STEP_NAMES, *(TIME_PART_NAMES[part] for part in ("year", "quarter", "month", "week", "day"))
)
ID_NAMES = _split_words("uniqueid id itemid series seriesid seriesname ticker symbol")
TOTAL_LABEL = re.compile(
    r"(?i)(grand |sub)?(totale?s?|totaal|sum|summe|(ins)?gesamt|average|mean|итого|合计|合計)\b.{0,20}"
)

# English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz maerz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
MONTH_NUMBERS = {
    name[:length]: number
    for number, spellings in enumerate(_MONTH_NAMES, 1)
    for name in spellings.split()
    for length in (3, 4, 5, None)
    if name[:length] != "jui"
}

MISSING_WORDS = _split_words(
    "na n/a n.a. n.a nan <na> nat null none nil missing nd n/d \\n #n/a #nv #div/0! #value! #ref! #num!"
)
_PUNCTUATION = re.compile(r"[\W_]*")

DIGIT_SEPARATORS = " '\u2019"

# These patterns run in both Python and Arrow, so they keep to what RE2 knows.
_CURRENCY_PATTERN = (
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿]|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|Rs\.?|kr\.?|Fr\.) ?"
)
NUMBER_PATTERN = (
    rf"^(?P<before>[-+(]?) ?(?P<currency>{_CURRENCY_PATTERN}|) ?(?P<sign>[-(]?)"
    rf"(?P<digits>\d+(?:[{DIGIT_SEPARATORS}]\d{{3}})*(?:[.,]\d+)*\.?|[.,]\d+)(?P<exponent>[eE][-+]?\d+|)"
    r"(?P<unit> ?[^-\d\s().,;:|=][^-\d\s();,|]{0,7}[23]?|) ?(?P<after>[-)]?)$"
)
CLOCK_PATTERN = (
    r"(?P<hour>\d{1,2})(?:[:.h-](?P<minute>\d\d)(?:[:.-](?P<second>\d\d(?:[.,]\d+)?))?)?"
    r" ?(?P<half>[ap])?(?:\.?m\.?)? ?(?:z|utc|gmt)? ?(?P<offset>[-+]\d\d(?::?\d\d)?)?(?: ?\(?(?P<zone>[a-z]{2,4})\)?)?"
)
DATE_WRAPPER_PATTERN = r"""^'|^="|"$| (-|to) \d+[-/.]\d+[-/.]\d.*$"""
"""A spreadsheet's marks for text, and the end of a range of dates."""
FOOTNOTE_PATTERN = r"(\d) ?([*#†‡]+|[(\[][a-z]{1,2}[)\]])$"
"""A mark after a number, such as that of a provisional value. The group is the number's last digit."""
_PLAIN_NUMBER = re.compile(r"-?[0-9]+([.,][0-9]+)?")
_NUMBER = re.compile(NUMBER_PATTERN)
_NUMERIC_DATE = re.compile(
    r"(\d{1,4}[-/.年년] ?\d{1,2}[-/.月월] ?\d{1,4}|\d{4}[-/年]\d\d?|\d\d?[-/]\d{4}"
    r"|\d{4}[- :]?[qmwhs]\d\d?|[qhs][1-4][-/ ]?\d{4}|\d{8}[t ]\d+|\d\d?:\d\d)[-+\d\s:.,/_tz月日일apmutcgesd]{0,30}"
)


class CellKind(Enum):
    """What a cell looks like."""

    EMPTY = 0
    NUMBER = 1
    DATE = 2
    WORD = 3


VALUE_KINDS = (CellKind.NUMBER, CellKind.DATE)


def split_tokens(text: str) -> list[str]:
    """Return the runs of letters and of digits in `text`, in lower case and without accents."""
    letters = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    return re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFC", letters).lower())


@lru_cache(maxsize=2**15)
def normalize_name(name: str) -> str:
    """Return `name` without case, accents, spaces and punctuation."""
    return "".join(split_tokens(name))


def is_time_name(name: str) -> bool:
    """Return whether `name` is like "Datum", "time_idx", "Time (s)" or "order date"."""
    has_date_token = not {"date", "datetime", "timestamp"}.isdisjoint(split_tokens(name))
    return has_date_token or normalize_name(re.sub(r"[(\[].*", "", name)) in TIME_NAMES


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty, or a customary marker of a missing value."""
    return cell.strip().lower() in MISSING_WORDS or bool(_PUNCTUATION.fullmatch(cell))


def classify_cell(cell: str) -> CellKind:
    """Return what `cell` looks like by itself."""
    if _PLAIN_NUMBER.fullmatch(cell):
        return CellKind.NUMBER
    if is_missing(cell):
        return CellKind.EMPTY
    cell = unicodedata.normalize("NFKC", cell[:80]).strip().replace("\u2212", "-")
    if _NUMERIC_DATE.fullmatch(re.sub(DATE_WRAPPER_PATTERN, "", cell.lower())):
        return CellKind.DATE
    if re.search(r"[^\W\d]{3}", cell):
        parts = split_tokens(cell)
        letters = [part for part in parts if not part.isdigit()]
        if len(letters) < min(len(parts), 5) and any(part in MONTH_NUMBERS for part in letters):
            return CellKind.DATE
    return CellKind.NUMBER if _NUMBER.match(re.sub(FOOTNOTE_PATTERN, r"\1", cell)) else CellKind.WORD


def normalize_label(label: str) -> str:
    """Return the spelling under which "North", "north." and their other Unicode forms are one label."""
    return unicodedata.normalize("NFKC", label).casefold().strip(" \0").rstrip(".")
