"""A tiny SmolLM3 that is prompted as the real one is: a system prompt, an article and branches."""

import json
import shutil

TURNS = "{% for m in messages %}<sos>{{ m.role }}:{{ m.content }}<eos>{% endfor %}<sos>"
MANIFEST = {
    "format_version": 1,
    "languages": ["en", "de"],
    "prompt": {
        "system": "You write headlines.",
        "template": "{article}\nTask: {instruction}",
        "instructions": ["Be short in {language}.", "Be long."],
        "article_tokens": 60,
    },
    "decoding": {"groups": 4, "beams": 1, "max_tokens": 8},
    "verifier": {
        "question": "True? {evidence}{headline}",
        "evidence": "Also: {sentences} ",
        "answers": ["Yes", "No"],
    },
}


def save_instructed(base, folder, **changes):
    shutil.copytree(base, folder)
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TURNS, "eos_token": "<eos>"})
    )
    (folder / "headsmith.json").write_text(json.dumps(MANIFEST | changes))
    return folder
