"""Numbers in Chinese, Japanese and Korean, which count in ten thousands: "8万", "1億2000万"."""

import regex

_DIGITS = {"两": 2, "兩": 2, "零": 0} | {
    each: value for value, each in enumerate("〇一二三四五六七八九")
}
_MYRIAD = 1e4
SCALES = {
    each: scale
    for scale, characters in {
        10.0: "十",
        100.0: "百백",
        1e3: "千천",
        1e4: "万萬만",
        1e8: "亿億억",
        1e12: "兆조",
    }.items()
    for each in characters
}
_COUNT = rf"\d{{1,12}}(?:,\d{{3}}){{0,4}}(?:\.\d{{1,12}})?|[{''.join(_DIGITS)}]"
_SCALE = rf"(?![千兆][米克瓦])[{''.join(SCALES)}]"  # Not the "kilo" or "mega" of a unit.
_PART = regex.compile(f"{_COUNT}|{_SCALE}")
# 多 and 余 mean "more than". Korean puts a space after each myriad.
_NUMBER = regex.compile(
    rf"(?:零?(?:{_COUNT}|(?=十))(?:[多余餘]?{_SCALE}){{1,3}}(?:(?<=[만억조]) (?=\d))?){{1,12}}"
    rf"(?:零?(?:{_COUNT}))?"
)


def myriad_at(text: str, start: int) -> tuple[float, int] | None:
    """The value of such a number, if one starts here, and where it ends."""
    found = _NUMBER.match(text, start)
    if not found:
        return None
    total = group = count = largest = 0.0  # A group is what stands before a myriad.
    for part in _PART.findall(found[0]):
        scale = SCALES.get(part)
        if scale is None:
            count = _DIGITS[part] if part in _DIGITS else float(part.replace(",", ""))
        elif scale < _MYRIAD:
            group, count = group + (count or 1) * scale, 0
        elif scale > largest:  # It multiplies all before it, as in "3万亿".
            total, group, count, largest = (total + group + count) * scale, 0, 0, scale
        else:
            total, group, count = total + (group + count) * scale, 0, 0
    return total + group + count, found.end()
