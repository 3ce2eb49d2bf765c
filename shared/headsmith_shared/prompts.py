"""From an article to a model's prompt. Training and serving both use this, so the two agree.

It stands outside `models/`, which imports no text analysis.
"""

from functools import partial

from headsmith_shared.models.prompt import USUAL_LANGUAGE, Prompt, PromptTemplate
from headsmith_shared.text.dateline import without_dateline
from headsmith_shared.text.language import language_name
from headsmith_shared.text.sentences import opening


def build_prompt(template: PromptTemplate, text: str, room: int, brand: str = "") -> Prompt:
    """A prompt of at most `room` tokens, with the language and sentences that the model wants."""
    language = language_name(text) if template.names_language else USUAL_LANGUAGE
    select = partial(opening, sentences=template.sentences) if template.sentences else None
    return template.fill(without_dateline(text), room, brand, language, select)
