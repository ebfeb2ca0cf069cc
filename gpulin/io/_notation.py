"""Numbers and dates as people write them.

`1,234` and `01/02/2024` each have two readings. So a value is read both ways: first with a decimal
point or the month first, and then with a decimal comma or the day first. A reading may be None.
"""

import contextlib
import functools
import re
import unicodedata
from datetime import UTC, datetime

import numpy as np

Readings = tuple[float | None, float | None]

_CURRENCY_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN"
_CURRENCY = rf"(?:[A-Z]{{0,2}}[$£¥฿₠-₿]|{_CURRENCY_CODES}|Rs\.?|kr\.?|zł)"
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<before>[-+]?)(?:{_CURRENCY} ?(?P<after>[-+]?))?"
    rf"(?P<digits>[.,]?\d[\d.,' ]*?)(?P<power>[eE][-+]?\d+)?"
    r"(?:[.,]-|(?<=[.,]\d\d)(?P<last>-))?"  # a round price, or a ledger's minus
    rf"(?: ?(?P<percent>%)| ?{_CURRENCY})?(?(open)\))"
)
_MARKS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
# Groups of three digits or, as in India, of two before the last.
_DIGITS = r"(?:\d*|[1-9]\d{{0,2}}(?:[{0}' ]\d{{3}})+|[1-9]\d?(?:{0}\d\d)+{0}\d{{3}})(?:{1}\d*)?"
_WITH_POINT = re.compile(_DIGITS.format(",", r"\."))
_WITH_COMMA = re.compile(_DIGITS.format(r"\.", ","))
_FROM_POINT = str.maketrans("", "", ",' ")
_FROM_COMMA = str.maketrans(",", ".", ".' ")
_MAX_LENGTH = 60

_TIME = re.compile(
    r"(?:^|T|,? +(?:at )?)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([AP]M)?"
    r" ?(?:Z|UTC|GMT)?(?:([-+])(\d\d):?(\d\d)?)?$",
    re.IGNORECASE,
)
# As Unix and Twitter write it: Mon Apr 06 22:19:45 PDT 2009.
_YEAR_LAST = re.compile(r" (\d\d:\d\d:\d\d)(?: \S+)? (\d{4})$")
_EAST_ASIAN_MARKS = str.maketrans("年月년월", "----", "日일")
_ORNAMENTS = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b", re.I)
_MONTH_OF_A_YEAR = re.compile(r"(19|20)\d\d[-/]\d\d|(\d\d/|[A-Za-z]+[- ])(19|20)\d\d")
_NAMED_MONTHS = [
    f"{order.format(month)} {year}"
    for month in ("%b", "%B")
    for order in ("%d {}", "{} %d")
    for year in ("%Y", "%y")
]
_DAY = 86_400
# The days from a spreadsheet's day 0 to 1970, and to 2150.
_EPOCH_SERIAL, _LAST_SERIAL = 25_569, 91_313


def number_readings(text: str) -> Readings:
    """A percentage is its fraction, and an amount in brackets is negative."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_MARKS)
    if len(text) > _MAX_LENGTH or not (found := _NUMBER.fullmatch(text)):
        return None, None
    sign = -1 if found["open"] or "-" in (found["before"], found["after"], found["last"]) else 1
    digits, power, unit = found["digits"], found["power"] or "", 100 if found["percent"] else 1
    point, comma = (
        sign * float(digits.translate(marks) + power) / unit if form.fullmatch(digits) else None
        for form, marks in ((_WITH_POINT, _FROM_POINT), (_WITH_COMMA, _FROM_COMMA))
    )
    return point, comma


def date_readings(text: str, in_utc: bool = False) -> Readings:
    """In seconds from 1970, by the clock as it is written. A time alone is on the first day."""
    if len(text) > _MAX_LENGTH:
        return None, None
    if text[4:5] == "-" or len(text) == 8:
        with contextlib.suppress(ValueError):
            moment = datetime.fromisoformat(text)
            seconds = moment.replace(tzinfo=(moment.tzinfo if in_utc else None) or UTC).timestamp()
            return seconds, seconds
    seconds = 0.0
    text = _YEAR_LAST.sub(r" \2 \1", text.translate(_EAST_ASIAN_MARKS))
    if time := _TIME.search(text):
        hour, minute, second, half, sign, hours, minutes = time.groups("0")
        of_24 = int(hour) if half == "0" else int(hour) % 12 + 12 * (half.upper() == "PM")
        zone = (-60 if sign == "-" else 60) * (60 * int(hours) + int(minutes)) if in_utc else 0
        text, seconds = text[: time.start()], 3600 * of_24 + 60 * int(minute) + float(second) - zone
        if not text and of_24 < 24 and int(minute) < 60:
            return seconds, seconds
    first, other = (None if day is None else day + seconds for day in _day_readings(text))
    return first, other


def serial_dates(numbers: np.ndarray) -> np.ndarray:
    """By their size: a spreadsheet's days, yyyymmdd, or seconds since 1970, or parts of them."""
    is_serial = (numbers > 3000) & (numbers < _LAST_SERIAL)
    seconds = np.where(is_serial, np.round((numbers * is_serial - _EPOCH_SERIAL) * _DAY), np.nan)
    for unit in (1, 1e3, 1e6, 1e9):
        is_in_unit = (numbers >= 1e8 * unit) & (numbers < 1e11 * unit)
        seconds = np.where(is_in_unit, numbers / unit, seconds)
    is_compact = (numbers > 1e7) & (numbers < 1e8) & (numbers == np.floor(numbers))
    days, codes = np.unique(numbers[is_compact].astype(int), return_inverse=True)
    seconds[is_compact] = np.array([date_readings(str(x))[0] for x in days], float)[codes]
    return seconds


@functools.lru_cache(maxsize=1 << 16)
def _day_readings(text: str) -> Readings:
    parts = re.findall(r"\d+|[a-z]+", _ORNAMENTS.sub("", text).lower().replace("sept ", "sep "))
    if _MONTH_OF_A_YEAR.fullmatch(text):
        return (day := _parse(" ".join(parts), ["%Y %m", "%m %Y", "%b %Y", "%B %Y"])), day
    if len(parts) != 3 or re.fullmatch(r"\d\.\d+\.\d\d?|\d+\.\d\.\d\d?", text):  # or a version
        return None, None
    words = " ".join(parts)
    if not all(map(str.isdecimal, parts)):
        day = _parse(words, [*_NAMED_MONTHS, "%Y %b %d"])
        return day, day
    if not re.fullmatch(r"[ ,]*\d+([-/.]) ?\d+\1 ?\d+\.?", _ORNAMENTS.sub("", text)):
        return None, None
    if len(parts[0]) == 4:
        return (day := _parse(words, ["%Y %m %d"])), day
    day_first = _parse(words, ["%d %m %Y", "%d %m %y"])
    month_first = _parse(words, ["%m %d %Y", "%m %d %y"])
    # Where points separate the parts, the day comes first.
    return day_first if "." in text and day_first else month_first, day_first


def _parse(words: str, formats: list[str]) -> float | None:
    for form in formats:
        with contextlib.suppress(ValueError):
            return datetime.strptime(words, form).replace(tzinfo=UTC).timestamp()
    return None
