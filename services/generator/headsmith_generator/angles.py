"""What a headline leads on."""

from headsmith_generator.verifiers.base import Findings
from headsmith_shared.text.word_spans import QUOTE


def angle_of(findings: Findings) -> str:
    match = findings.match
    if QUOTE.search(match.text):
        return "quote"
    return "news" if match.article.sentences[0] in findings.evidence else "detail"
