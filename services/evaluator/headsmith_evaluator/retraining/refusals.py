"""Whether the gate refused a version. Promoting needs no extra, so this imports none."""

from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.model_store.store import ModelStore

VERDICTS = "retrains"  # Their folder in the model store.


class _Ruling(BaseModel):
    """The fields of a verdict that say what was decided."""

    format_version: Literal[1] = 1
    id: str
    brand: str = ""
    current: str
    challenger: str
    passed: bool
    finding: str | None = None
    reasons: list[str]


def refusal_of(store: ModelStore, version_id: str) -> str:
    """In words, or empty unless the latest verdict on this model refused it.

    The verdicts for the store's brand come first. A copy under another name is the same model.
    """
    rulings = []
    for ruling in _rulings(store):
        is_of_it = _hash_of(ruling.challenger) == _hash_of(version_id)
        if is_of_it and ruling.challenger != ruling.current:
            rulings.append(ruling)
    own = [each for each in rulings if brand_key(each.brand) == brand_key(store.brand)]
    if not rulings or (last := (own or rulings)[-1]).passed:
        return ""
    whose = f" for {last.brand}" if last.brand else ""
    finding = f" ({last.finding})" if last.finding else ""
    return f"retrain {last.id} refused it{whose}{finding}. {'; '.join(last.reasons)}"


def _rulings(store: ModelStore) -> list[_Ruling]:
    """Oldest first."""
    rulings = []
    for name in store.names_in(VERDICTS):
        if name.endswith(".json"):
            with suppress(HeadsmithError):  # A damaged verdict must not hold up an urgent change.
                rulings.append(store.read(f"{VERDICTS}/{name}", _Ruling))
    return rulings


def _hash_of(version_id: str) -> str:
    return version_id.rpartition("@")[2]
