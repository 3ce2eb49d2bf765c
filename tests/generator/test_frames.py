"""Headlines that name a winner too early, or tell a fiction as news."""

import pytest

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.verifiers.grader_files import read_grader
from headsmith_generator.verifiers.grades import Grade
from headsmith_generator.verifiers.lexical import compare

SURE = Grade(true=9, states_guilt=-9, usable=0, good=0, proven=-9, addressed=-9)
EARLY, FICTION = "The contest does not seem to be over.", "It seems to tell a fiction"
SEMI = "Ardale won 2-1 in the Vale Cup to reach the final. They play Brock for the cup in May."
SHORTLIST = "Una Pell has been shortlisted for the Orme Prize. The winner is named in May."
SOAP = "The landlord of the Bell is killed in tonight's episode of Mill Street. It airs at eight."
GAME = "The video game Saltmarsh has a new level. In it they rob a bank and flee by boat."


def messages_for(headline, body):
    """Those that are left when the grader is sure of the headline."""
    compared = compare(headline, ArticleIndex(body, ("en",)))
    found = read_grader("smollm3-3b").spec.scale.findings(compared, SURE)
    return [each.message for each in found.warnings]


@pytest.mark.parametrize(
    ("headline", "body", "finding"),
    [
        ("Ardale lift Vale Cup", SEMI, EARLY),
        ("Una Pell scoops Orme Prize", SHORTLIST, EARLY),
        ("Landlord of the Bell killed", SOAP, FICTION),
        ("Gang robs bank and flees by boat", GAME, FICTION),
    ],
)
def test_a_dropped_frame_is_warned_of_whatever_the_grader_says(headline, body, finding):
    [message] = messages_for(headline, body)
    assert message.startswith(finding)
    assert body.partition(". ")[0] in message


@pytest.mark.parametrize(
    ("headline", "body"),
    [
        ("Ardale win Vale Cup tie", SEMI),
        ("Ardale win in Vale Cup", SEMI),
        ("Una Pell could win Orme Prize", SHORTLIST),
        ("Ardale lift Vale Cup", "Ardale won the Vale Cup, a week after a hard semi-final."),
        ("Soap kills landlord of the Bell", SOAP),
        ("Rob a bank in Saltmarsh", GAME),
        ("Man stabbed in Ardale", "A man was stabbed in Ardale in a row over a video game."),
        ("Una Pell dies", "Una Pell, who played a nurse in the soap Mill Street, has died."),
        ("Two killed in Ardale", "Two people were killed in a movie theater in Ardale."),
    ],
)
def test_a_kept_frame_or_a_real_event_is_not(headline, body):
    assert messages_for(headline, body) == []
