"""The unit of measure that follows a number, by its symbol or its name: "mm", "millimetres"."""

from typing import NamedTuple

import regex


class Measure(NamedTuple):
    """A unit of measure. Those of one kind convert to each other."""

    kind: str
    size: float  # In the kind's base unit.
    zero: float = 0  # Where its scale starts, in the base unit.

    def to_base(self, value: float) -> float:
        return value * self.size + self.zero

    def from_base(self, value: float) -> float:
        return (value - self.zero) / self.size


METRE, TONNE, POUND = Measure("length", 1), Measure("mass", 1000), Measure("mass", 0.45359237)
HOUR = Measure("time", 3600)
_DAY, _YEAR = 86_400, 31_557_600

_METRE = r"(?:m[eè]t(?:re|er)[sn]?|metros?|metri(?!c)\w*|metrej\w+|метр(?:а|ов|ы|ах|ам|ов\w+)?)"
_KILOMETRE = rf"(?:kms?|км|(?:kil[oó]|quilô|chilo|кило){_METRE})"
_MILE, _FOOT = r"(?:miles?|meilen?|mail(?:ia|in)|мил[ьия])", r"(?:ft|foot|feet)"
_SQUARE = r"(?:sq\.? ?|square[ -]|quadrat|neliö|кв\.? ?|квадратн\w+ )"
_SQUARED = r"(?:[²2]| (?:carrés?|cuadrados?|quadrados?|quadrat[oi]|quadri))"
_AN_HOUR = (
    r"(?: ?/ ?(?:hr?|t|ч|час)|[ -](?:an|per)[ -]hour| (?:pro|in der) stunde| tunnissa| в час"
    r"| tuntinopeu\w+| (?:par |à l['’])heure| (?:por|la) hora| all['’]ora| orari)"
)
_A_SECOND = r"(?: ?/ ?[sс]|[ -](?:a|per)[ -]second| pro sekunde| sekunnissa| в секунду)"
_WATT = r"(?:watt(?:s|i\w*|ia)?|vatios?|ватт\w*)"
_WATT_HOUR = r"(?:watt[ -]?(?:hours?|stunden?|heures?|ora)|wattitun\w+|vatios?[ -]hora|ватт-час\w*)"
_BYTE = r"(?:bytes?|octets?|tavu\w*|байт\w*)"
_DEGREES = r"(?:[°º] ?|(?:degrees?|grad) )"
_PREFIXES = {  # Each with its symbols and names, in Latin and Cyrillic letters.
    1e3: ("[kк]", "(?:kilo|кило)"),
    1e6: ("[mм]", "(?:m[eé]ga|мега)"),
    1e9: ("[gг]", "(?:giga|гига)"),
    1e12: ("[tт]", "(?:t[eé]ra|тера)"),
}


def _with_prefixes(kind: str, symbol: str, name: str) -> dict[Measure, str]:
    return {
        Measure(kind, size): f"{short}{symbol}|{long}{name}"
        for size, (short, long) in _PREFIXES.items()
    }


# A unit comes before any other that its name starts with: "km/h" before "km".
_SPELLINGS = {
    Measure("speed", 1 / 3.6): rf"kph|kmh|kmph|stundenkilometern?|{_KILOMETRE}{_AN_HOUR}",
    Measure("speed", 0.44704): rf"mph|{_MILE}{_AN_HOUR}",
    Measure("speed", 1): rf"(?:[mм]|{_METRE}){_A_SECOND}",
    Measure("speed", 1852 / 3600): r"knots?",
    Measure("area", 1): rf"{_SQUARE}(?:[mм]|{_METRE})|(?:[mм]|{_METRE}){_SQUARED}|qm",
    Measure("area", 1e6): rf"{_SQUARE}{_KILOMETRE}|{_KILOMETRE}{_SQUARED}",
    Measure("area", 0.3048**2): rf"{_SQUARE}{_FOOT}",
    Measure("area", 1609.344**2): rf"{_SQUARE}{_MILE}",
    Measure("area", 1e4): r"hect[aá]re\w*|hektar\w*|hehtaar\w+|ettar[oi]|га|гектар\w*",
    Measure("area", 4046.8564224): r"acres?",
    Measure("length", 1e-3): rf"mm|мм|(?:mill?[ií]|милли){_METRE}",
    Measure("length", 1e-2): rf"cm|см|(?:[cz]ent[ií]|sentti|санти){_METRE}",
    METRE: rf"м|{_METRE}",
    Measure("length", 1e3): _KILOMETRE,
    Measure("length", 0.0254): r"inch(?:es)?|(?<=\d)ins?|zoll|tuuma\w*|дюйм\w*",
    Measure("length", 0.3048): _FOOT,
    Measure("length", 0.9144): r"yards?|yds?",
    Measure("length", 1609.344): _MILE,
    Measure("mass", 1e-6): r"mg|мг|milligram\w*|миллиграмм\w*",
    Measure("mass", 1e-3): r"(?-i:g)|gram(?:s|m|mes?|ma[an]?|mi|os|as)?|грамм\w*",
    Measure("mass", 1): r"kgs?|кг|kilo(?:s|a|n|gram\w*)?|килограмм\w*",
    # Newspapers use "ton" and "tonne" for each other.
    TONNE: r"(?:metric )?ton(?:s|nes?|nen|ni[an]?|eladas?|nellat[ae])?|тонн\w*",
    POUND: r"lbs?",
    Measure("mass", 0.028349523125): r"oz|ounces?",
    Measure("volume", 1e-3): r"ml|мл|millilit(?:re|er)s?",
    Measure("volume", 1): r"lit(?:re|er)[sn]?|litr(?:os?|i|aa?|an)|литр\w*",
    Measure("gallons", 1): r"gallons?",  # Those of Britain and the US differ, so none converts.
    Measure("barrels", 1): r"barrels?|баррел\w+",
    **_with_prefixes("energy", "(?:wh|вт[·⋅*. -]?ч)", _WATT_HOUR),
    **_with_prefixes("power", "(?:w|вт)", _WATT),
    **_with_prefixes("data", "[bб](?!/)", _BYTE),
    Measure("temperature", 1, 273.15): rf"{_DEGREES}?(?:(?-i:C)|celsius|centigrade)|℃",
    Measure("temperature", 5 / 9, 459.67 * 5 / 9): rf"{_DEGREES}?(?:(?-i:F)|fahrenheit)|℉",
    Measure("time", 1): r"secs?|seconds|sekunden?|sekun[tn]i\w*|секунд\w*",
    Measure("time", 60): r"mins?|minut(?:e[sn]?|os?|i)|minuut\w+|минут\w*",
    HOUR: r"h|hrs?|hours?|stunden?|heures?|horas?|tun(?:tia|nin|nissa)|час(?:а|ов)?",
    Measure("time", _DAY): r"days?|tage?n?|jours?|d[ií]as?|giorn[oi]|päivä[än]?|день|дн(?:я|ей)",
    Measure(
        "time", 7 * _DAY
    ): r"weeks?|wochen?|semaines?|semanas?|settiman[ae]|viikk?o\w*|недел\w+",
    Measure("time", _YEAR / 12): r"months?|monate?n?|mois|mes(?:es|e|i)?|kuukau\w+|месяц\w*",
    Measure("time", _YEAR): r"years?|yrs?|jahre?n?|ans|a[ñn]os?|ann[oi]|vuo(?:tta|den)|года?|лет",
    Measure("pence", 1): r"p(?!\.m\b)|pence|penny",
    Measure("cents", 1): r"¢|cents?",
}
_MEASURES = list(_SPELLINGS)
# Words such as "5 C-sections" and "3 F-16s" have no unit.
_MEASURE = regex.compile(
    r"(?i)\.?[ \xa0\u202f\-]?(?![CF]-)(?:"
    + "|".join(f"({each})" for each in _SPELLINGS.values())
    + r")(?![\p{L}\p{N}])"
)
_AFTER_A_FULL_STOP = regex.compile(r"(?<=\d)\.")


def measure_at(text: str, start: int) -> tuple[Measure | None, int]:
    """The unit of a number that ends at `start`, if it has one, and where that unit ends."""
    found = _MEASURE.match(text, start)
    if not found or _AFTER_A_FULL_STOP.match(text, start):  # "Der 3. Tag" is an ordinal.
        return None, start
    return _MEASURES[(found.lastindex or 1) - 1], found.end()
