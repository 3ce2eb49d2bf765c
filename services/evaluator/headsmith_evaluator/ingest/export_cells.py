"""What other tools call the columns of an A/B export, and how they write its cells."""

import re
from collections.abc import Mapping

from headsmith_shared.errors import shorten
from headsmith_shared.text.words import fold

# Names are compared without case, spaces or punctuation. The first that a file has is used.
NAMES = {
    "test_id": "testid clickabilitytestid experimentid abtestid experimentkey test experiment "
    "abtest testname experimentname campaignid",
    "arm_id": "armid variantid variationid packageid treatmentid variationkey variantkey arm "
    "variant variation treatment armname variantname variationname",
    "headline": "headline headlinetext variantheadline varianttext varianttitle subjectline "
    "title text",
    "image": "eyecatcherid imageid image imageurl thumbnail",
    "impressions": "impressions impressioncount totalimpressions cumulativeimpressions exposures "
    "views displays shown trials visitors users pageviews successfuldeliveries "
    "totalrecipients recipients totalusers activeusers uniqueusers uniquevisitors",
    "clicks": "clicks clickcount recipientswhoclicked totalclicks cumulativeclicks clickthroughs "
    "conversions keyevents",
    "engaged_clicks": "engagedclicks qualityclicks",
    "readers": "newreaders readers uniqueusers uniquevisitors",
    "metric": "metric metricname metricid goal goalname conversiongoal eventname kpi",
    "article_id": "articleid storyid postid contentid",
    "brand": "brand publication site",
    "suggestion_id": "suggestionid",
    "date": "date day datetime timestamp time reportdate",
    "period_start": "periodstart startdate starttime start from",
    "period_end": "periodend enddate endtime end to asof",
    "test_start": "createdat testweek",
    "planned_share": "plannedshare trafficshare trafficallocation allocation weight",
    "adaptive": "adaptive",
    "test_type": "testtype experimenttype",
}
# Columns of impressions that count people, and columns of clicks that count a person's every click.
_PEOPLE = frozenset(
    "users totalusers activeusers uniqueusers visitors uniquevisitors readers uniquereaders people "
    "participants subscribers recipients totalrecipients successfuldeliveries".split()
)
_EVERY_CLICK = frozenset("totalclicks clickcount keyevents eventcount".split())
TIMES = ("hour", "week", "period", "batch")
# Rows that differ only in these columns are segments of one arm's count, and add up.
_SEGMENTS = frozenset(
    "segment device devicetype devicecategory platform browser country region channel source "
    "referrer placement".split()
).union(TIMES)
FIELDS = (*NAMES, "segment")

_GROUPED = re.compile(r"-?\d{1,3}([,.'’ \xa0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]0+)?")
_GROUPED_IN_LAKHS = re.compile(r"-?\d{1,2}(,)(?:\d\d,)+\d{3}(?:\.0+)?")
_PLAIN = re.compile(r"-?\d{1,18}(?:[.,]0+)?|\d(?:\.\d+)?[eE]\+?\d\d?")
SUMS = ("total", "totals", "subtotal", "grandtotal", "sum", "all", "overall")


def find_columns(header: list[str], given: Mapping[str, str]) -> dict[str, list[int]]:
    """The column positions of each field. Only `segment` may have several."""
    names = [fold(name) for name in header]
    taken = {fold(name) for name in given.values()}
    found = {"segment": [at for at, name in enumerate(names) if name in _SEGMENTS - taken]}
    for field, usual in NAMES.items():
        if name := next((each for each in usual.split() if each in set(names) - taken), None):
            found[field] = [names.index(name)]
    for field, name in given.items():
        found[field] = [names.index(fold(name))] if fold(name) in names else []
    if "readers" not in given and found.get("readers") == found.get("impressions"):
        found.pop("readers", None)
    if "headlineid" in names:  # Chartbeat's letter for a variant, which tells its images apart.
        found["letter"] = [names.index("headlineid")]
    if "test_id" not in found and "article_id" in found:  # Assume one test for each article.
        found["test_id"] = found["article_id"]
    return {field: positions for field, positions in found.items() if positions}


def counts_people(header: list[str], columns: Mapping[str, list[int]]) -> bool:
    """Whether a row's impressions and clicks have each reader at most once."""
    impressions, clicks = (fold(header[columns[each][0]]) for each in ("impressions", "clicks"))
    return impressions in _PEOPLE and clicks not in _EVERY_CLICK


def varies_image(test_type: str) -> bool:
    """Whether a type of test, such as Chartbeat's "headline_and_image", changes the picture."""
    return any(each in fold(test_type) for each in ("image", "thumbnail", "photo"))


def whole_number(name: str, text: str) -> int:
    """Parse a count. It has no fraction, so "1.234" and "1,234" can only be 1234."""
    if grouped := _GROUPED.fullmatch(text) or _GROUPED_IN_LAKHS.fullmatch(text):
        text = text.replace(grouped[1], "")
    if _PLAIN.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return int(min(number, 1e18))
    raise ValueError(
        f"{name} is not a whole number: {shorten(text, 40)!r}" if text else f"{name} is empty"
    )


def is_whole_audience(segment: str) -> bool:
    """Whether a segment's cell is empty, or like "All devices"."""
    return fold(segment) in ("", *SUMS) or fold(segment.split()[0]) in SUMS


def is_count(text: str) -> bool:
    try:
        whole_number("", text)
    except ValueError:
        return False
    return True


def identifier(text: str) -> str:
    """An id without the zero fraction that a spreadsheet gives to a number."""
    return whole[1] if (whole := re.fullmatch(r"([0-9]+)[.,]0+", text)) else text


def share(text: str) -> float:
    try:
        return float(text.rstrip("% \xa0").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError(f"planned_share is not a number: {shorten(text, 40)!r}") from None


def is_true(text: str) -> bool:
    if text.lower() not in ("", "0", "false", "no", "n", "1", "true", "yes", "y"):
        raise ValueError(f"adaptive is true or false, not {shorten(text, 40)!r}")
    return text.lower() in ("1", "true", "yes", "y")
