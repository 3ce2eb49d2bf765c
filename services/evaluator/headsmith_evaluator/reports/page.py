"""Writing a report as one self-contained HTML file, without scripts."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from headsmith_evaluator.reports.document import Document
from headsmith_shared.storage.atomic import write_atomically, write_json

PAGE = "report.html"
FIGURES = "report.json"


def template_environment(package: str, folder: str) -> Environment:
    """Jinja templates that escape every value, and raise an error for one that is missing."""
    return Environment(
        loader=PackageLoader(package, folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


_templates = template_environment("headsmith_evaluator.reports", ".")
_templates.filters["base64"] = lambda text: b64encode(text.encode()).decode()


def write_report(out: Path, document: Document, figures: dict[str, Any]) -> Path:
    write_json(out / FIGURES, figures)
    write_atomically(out / PAGE, _templates.get_template(PAGE).render(document=document))
    return out / PAGE
