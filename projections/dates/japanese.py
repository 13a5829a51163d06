"""Japanese words for times, the phrases that they make, and the context that they need."""

import re
from functools import cache

from dreamfold.projections.dates import meanings as m
from dreamfold.projections.dates import numeric
from dreamfold.projections.dates.cue import Granularity
from dreamfold.projections.dates.grammar import Grammar, Phrase, Reading, Rule, Token, lexicon, same
from dreamfold.projections.dates.meanings import Length, Tense, When, weak

_YESTERDAY = m.relative(-1, "day")
_WEEKDAYS = "月火水木金土日"

_WORDS = lexicon(
    {
        "TIME": {
            "今日 本日 きょう": m.TODAY,
            "昨日 きのう": _YESTERDAY,
            "一昨日 おととい": m.relative(-2, "day"),
            "明日 あした": m.relative(1, "day"),
            "明後日 あさって": m.relative(2, "day"),
            "今朝": m.hours(m.TODAY, m.MORNING),
            "今夜 今晩": m.hours(m.TODAY, m.NIGHT),
            "昨夜 昨晩 ゆうべ": m.hours(_YESTERDAY, m.NIGHT),
            "先々週": m.relative(-2, "week"),
            "先週": m.relative(-1, "week"),
            "今週": m.relative(0, "week"),
            "来週": m.relative(1, "week"),
            "再来週": m.relative(2, "week"),
            "先々月": m.relative(-2, "month"),
            "先月": m.relative(-1, "month"),
            "今月": m.relative(0, "month"),
            "来月": m.relative(1, "month"),
            "再来月": m.relative(2, "month"),
            "一昨年 おととし": m.relative(-2, "year"),
            "去年 昨年": m.relative(-1, "year"),
            "今年 本年": m.relative(0, "year"),
            "来年": m.relative(1, "year"),
            "再来年": m.relative(2, "year"),
            "今週末": m.within(m.WEEKEND, m.relative(0, "week")),
            "先週末": m.last(m.WEEKEND),
            "来週末": m.within(m.WEEKEND, m.relative(1, "week")),
            "週末": weak(m.WEEKEND),
            "最近": m.RECENTLY,
            "先日": m.THE_OTHER_DAY,
            "年初来": m.so_far("year"),
            "元日 元旦": m.month_day(1, 1),
            "大晦日": m.month_day(12, 31),
            "クリスマス": weak(m.month_day(12, 25)),
            "クリスマスイブ": m.month_day(12, 24),
            "春": weak(m.SPRING),
            "夏": weak(m.SUMMER),
            "秋": weak(m.AUTUMN),
            "冬": weak(m.WINTER),
        },
        "WEEKDAY": {f"{name}曜 {name}曜日": number for number, name in enumerate(_WEEKDAYS)},
        "BRACKETED": {f"({name})": number for number, name in enumerate(_WEEKDAYS)},
        # The year before each era's first.
        "ERA": {"明治": 1867, "大正": 1911, "昭和": 1925, "平成": 1988, "令和": 2018},
        "UNIT": {
            "時間": "hour",
            "日 日間": "day",
            "週 週間": "week",
            "か月 ヶ月 ヵ月 カ月 ケ月 箇月 か月間 ヶ月間 ヵ月間 カ月間": "month",
            "年 年間": "year",
        },
        "PART": {
            "上旬 初旬 初め はじめ 始め 初頭": "early",
            "中旬 半ば 中頃": "mid",
            "下旬 末 終わり": "late",
            "前半 上半期": "first half",
            "後半 下半期": "second half",
        },
        "HOURS": {
            "朝 午前 午前中": m.MORNING,
            "午後": m.AFTERNOON,
            "夕方": m.EVENING,
            "夜 晩": m.NIGHT,
        },
        "SIDE": {"前": -1, "後 あと 先": 1},
        "WAY": {"過去 ここ この 直近": -1, "今後 向こう これから 次": 1},
        "NTH": {"最初": 1, "最後 最終": -1},
        "BOUND": {"以前 まで": "until", "以降 以後 以来 から": "since", "時点 現在": "as of"},
        # Longer words that would otherwise be read as a time and a remainder.
        "other": {
            "明日香 今日子 日曜大工 五月雨 三日月": None,
            "年生 年目 日目 年度 日分 月号 きょうだい きょうみ": None,
        },
    }
)


def _year(number: int) -> When | None:
    return m.years(number) if number in numeric.YEARS else None


def _decade(number: int) -> When | None:
    first = numeric.full_year(number) if number < 100 else number
    return m.years(first, "decade") if first % 10 == 0 and first in numeric.YEARS else None


def _nth_week(n: int, whole: When) -> When | None:
    return (
        m.within(m.iso_week(n), whole)
        if n > 0 and whole.unit == "year"
        else m.nth(n, "week", whole)
    )


def _days_in(month: int, first: int, final: int) -> When | None:
    return m.days(first, final, m.months(month))


def _either_side(time: When, sign: int) -> When | None:
    return m.bounded("after" if sign > 0 else "before", time)


def _is_date(time: When) -> bool:
    return time.unit == "day" and time.cycle in (None, "year")


def _length(count: int, unit: Granularity) -> Length | None:
    return m.length(count, unit) if 0 < count < 1000 else None


_RULES: list[Rule] = [
    # Numbers and lengths
    ("NTH", "第 N の?", same),
    ("LENGTH", "N UNIT", _length),
    ("LENGTH", "N ~|-|、 N UNIT", m.either),
    ("LENGTH", "数 UNIT", lambda unit: m.length(2, unit, 6)),
    ("LENGTH", "半年", lambda: m.length(6, "month")),
    ("LENGTH", "ひと月", lambda: m.length(1, "month")),
    ("LENGTH", "N 年 半", lambda count: m.length(count * 12 + 6, "month")),
    ("LENGTH", "LENGTH と|、? LENGTH", m.added),
    ("LENGTH", "LENGTH ほど|くらい|ぐらい", same),
    # Calendar dates
    ("TIME", "N 年", _year),
    ("TIME", "ERA N 年", lambda era, year: _year(era + year)),
    ("TIME", "ERA 元年", lambda era: _year(era + 1)),
    ("TIME", "N 年代", _decade),
    ("TIME", "N 月", lambda month: m.months(month) if 1 <= month <= 12 else None),
    ("TIME", "N 日", lambda day: weak(m.day_of_month(day)) if 1 <= day <= 31 else None),
    ("TIME", "WEEKDAY", m.weekday),
    ("TIME", "NTH 四半期", lambda n: m.months(3 * n - 2, "quarter") if 1 <= n <= 4 else None),
    ("TIME", "月 末", lambda: m.part("late", m.relative(0, "month"))),
    ("TIME", "年 末", lambda: m.part("late", m.months(12))),
    # One time inside another
    ("TIME", "TIME の? TIME", lambda outer, inner: m.within(inner, outer)),
    ("TIME", "TIME の|,|、? WEEKDAY|BRACKETED", lambda day, name: m.on_weekday(name, day)),
    ("TIME", "TIME の? PART", lambda whole, which: m.part(which, whole)),
    ("TIME", "TIME の? HOURS", m.hours),
    ("TIME", "TIME の? NTH の? 週", lambda whole, n: _nth_week(n, whole)),
    ("TIME", "TIME の? NTH の? WEEKDAY", lambda whole, n, name: m.nth_weekday(n, name, whole)),
    ("TIME", "TIME の 週", lambda day: m.enclosing("week", day)),
    ("TIME", "TIME の 残り", lambda whole: m.rest_of(whole.unit) if not whole.cycle else None),
    # Relative to now
    ("TIME", "この|今 TIME", m.this),
    ("TIME", "昨 TIME", m.last),
    ("TIME", "この 前 の TIME", m.last),
    ("TIME", "次|今度 の TIME", m.coming),
    ("TIME", "LENGTH SIDE", m.away),
    ("TIME", "今 から LENGTH SIDE", m.away),
    ("TIME", "WAY の? LENGTH", lambda sign, length: m.rolling(length, sign)),
    ("TIME", "LENGTH 以内", lambda length: m.rolling(length, 1)),
    ("TIME", "WAY LENGTH 以内", lambda sign, length: m.rolling(length, sign)),
    # Relative to another time
    ("TIME", "TIME の|から LENGTH SIDE", lambda day, length, sign: m.exactly(length, sign, day)),
    ("TIME", "TIME から LENGTH 以内|間", lambda day, length: m.starting(length, day)),
    ("TIME", "TIME から N 日間", lambda day, n: m.starting(m.length(n, "day"), day)),
    ("TIME", "TIME から N 週間", lambda day, n: m.starting(m.length(n, "week"), day)),
    ("WHOLE", "LENGTH 以上 SIDE", m.beyond),
    ("WHOLE", "TIME の|から LENGTH 以上 SIDE", lambda day, far, sign: m.beyond(far, sign, day)),
    ("TIME", "TIME の 前日", lambda day: m.beside(m.length(1, "day"), -1, day)),
    ("TIME", "TIME の 翌日", lambda day: m.beside(m.length(1, "day"), 1, day)),
    ("TIME", "TIME の 前 の UNIT", lambda day, unit: m.beside(m.length(1, unit), -1, day)),
    ("TIME", "TIME の 前 の TIME", lambda day, time: m.nearest(time, -1, day)),
    # No one time
    ("WHOLE", "毎年|毎月|毎週|隔週|旧暦|その|翌 の? TIME", m.unknown),
    ("WHOLE", "NTH の? WEEKDAY", m.unknown),
    # Ranges and open ends
    ("TIME", "N 月 N 日 から|~|- N 日 まで?", _days_in),
    ("WHOLE", "TIME ~|- TIME まで?", m.between),
    ("WHOLE", "TIME から TIME まで|にかけて|にわたって", m.between),
    (
        "WHOLE",
        "TIME から TIME",
        lambda first, second: None if second.weak else m.between(first, second),
    ),
    ("WHOLE", "TIME から|と TIME まで? の 間", m.between),
    ("WHOLE", "TIME BOUND", lambda time, bound: m.bounded(bound, time)),
    ("WHOLE", "TIME より|の SIDE", _either_side),
    ("WHOLE", "TIME SIDE", lambda day, sign: _either_side(day, sign) if _is_date(day) else None),
    ("WHOLE", "TIME または|及び|と その 前", lambda time: m.bounded("until", time)),
    ("WHOLE", "TIME または|及び|と その 後", lambda time: m.bounded("since", time)),
]

_DIGITS = {char: value for value, char in enumerate("〇一二三四五六七八九")}
_POWERS = {"十": 10, "百": 100, "千": 1000}


def _number(numeral: str) -> int:
    """The value of 2023, 二〇二三 or 二千二十三."""
    total = digits = 0
    for char in numeral:
        if char in _POWERS:
            total, digits = total + (digits or 1) * _POWERS[char], 0
        else:
            digits = digits * 10 + (_DIGITS[char] if char in _DIGITS else int(char))
    return total + digits


class _Parser:
    def __init__(self) -> None:
        self.grammar = Grammar(_RULES)
        self._readings = {word: list(readings) for word, readings in _WORDS.items()}
        for symbol in self.grammar.symbols:
            if not (symbol.isascii() and symbol.isalpha()):
                self._readings.setdefault(symbol, []).append((symbol, None))
        self._longest = max(map(len, self._readings))
        self._letters = {*"".join(self._readings), *_DIGITS, *_POWERS, *"0123456789./: "}
        self._numeral = re.compile(
            f"({numeric.FIGURES})|[0-9]+|[〇一二三四五六七八九十百千]+", re.ASCII
        )

    def island(self, text: str, trigger: int, floor: int) -> tuple[int, int]:
        """The run of characters around a trigger that could belong to a time."""
        start, end = trigger, trigger + 1
        while start > floor and text[start - 1] in self._letters:
            start -= 1
        while end < len(text) and text[end] in self._letters:
            end += 1
        return start, end

    def tokens(self, text: str, at: int, end: int) -> list[Token]:
        tokens = []
        while at < end:
            word = text[at : at + self._longest]
            while len(word) > 1 and word not in self._readings:
                word = word[:-1]
            readings: list[Reading] = self._readings.get(word, [])
            if not readings and (match := self._numeral.match(text, at, end)):
                word = match[0]
                if match[1] and (when := numeric.read(word, month_first=True)):
                    readings = [("TIME", when)]
                elif not match[1] and len(word) <= 7:
                    readings = [("N", _number(word))]
            if word != " ":
                tokens.append(Token(at, at + len(word), readings))
            at += len(word)
        return tokens


_parser = cache(_Parser)
_TRIGGER = re.compile(
    "[年月日週曜春夏秋冬朝夜晩旦]|時間|最近|四半期|クリスマス|きょう|きのう|あした|あさって|おとと|ゆうべ"
    "|[0-9][/.-][0-9]"
)
# What is left of a date whose start was not understood is no date.
_JOINED = re.compile(
    "(?<=[0-9A-Za-z_./万治正和成])[0-9]|(?<=[0-9元][年月])[0-9一二三四五六七八九十]"
)
_PARTICLE = re.compile("に|は|の|も|から|まで|以[降来前]|頃|ごろ")
_VERB_END = re.compile(
    "(?P<past>(?:[っしいきえけめべれみ見来出寝]た|んだ(?=[。!]|$))(?![いく]))"
    "|(?P<future>予定|つもり|ます|ましょう|たい|[るうくむぶ](?=[。!よね]|$))|[。!?\n]"
)


def phrases(text: str) -> list[Phrase]:
    """Every stretch of `text` that parses as a time, whatever its context."""
    found: list[Phrase] = []
    end = 0
    while trigger := _TRIGGER.search(text, end):
        parser = _parser()
        start, end = parser.island(text, trigger.start(), end)
        found += parser.grammar.parse(parser.tokens(text, start, end))
    return found


def is_time(text: str, phrase: Phrase) -> bool:
    """Whether the context lets a phrase stand as a time."""
    start, end, when = phrase
    words, before = text[start:end], text[start - 1 : start]
    if _JOINED.match(text, start):
        return False
    if words.isascii() and not when.weak:
        return False  # Figures alone are judged with the English, which knows ids and paths.
    if words[-1] == "年" and not when.cycle and text.startswith(("前", "後"), end):
        return False  # 2000年前 is a distance.
    if (
        when.bound
        and words.endswith(("日前", "日後", "日先", "日あと"))
        and not any(map(str.isnumeric, words))
    ):
        return False  # 今日後で is "later today".
    if not when.weak:
        return True
    # 1日に is "per day", 1/2に "in half", and the 春 of 青春 no season.
    if words in ("1日", "一日", "1/2", "1/3", "2/3", "1/4", "3/4") or "一" <= before <= "鿿":
        return False
    return bool(when.bound or _PARTICLE.match(text, end) or _PARTICLE.search(words))


def tense(text: str, phrase: Phrase) -> Tense | None:
    """The tense of the first verb after a phrase, in its sentence."""
    match = _VERB_END.search(text[phrase.end : phrase.end + 80])
    if match is None or match.lastgroup is None:
        return None
    return "past" if match["past"] else "future"
