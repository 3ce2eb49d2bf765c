"""Which of a retrain's articles a deletion applies to."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.model_store.pointers import brand_key


@dataclass(frozen=True)
class ArticleName:
    """The brand and id of an article in a retrain.

    An archive may name a brand where the CMS names none, or name none where the CMS does. So
    `known_under` says under which brands the CMS may delete it.
    """

    brand: str  # Its `brand_key`.
    id: str
    known_under: Literal["this brand", "this brand or none", "any brand"]


class Deletions:
    """A set of deleted articles."""

    def __init__(self, articles: Iterable[pb.DeletedArticle] = ()) -> None:
        # By id. None stands for every brand.
        self._brands = defaultdict[str, set[str | None]](set)
        self._all_brands = set[str | None]()
        for each in articles:
            brand = brand_key(each.brand) if each.HasField("brand") else None
            self._brands[each.article_id].add(brand)
            self._all_brands.add(brand)

    def __bool__(self) -> bool:
        return bool(self._brands)

    def brands_of(self, article_id: str) -> set[str | None]:
        return self._brands.get(article_id, set())

    def covers(self, name: ArticleName) -> bool:
        brands = self.brands_of(name.id)
        if name.known_under == "any brand":
            return bool(brands)
        if name.known_under == "this brand or none" and "" in brands:
            return True
        return None in brands or name.brand in brands

    def may_cover_one_of(self, brand: str) -> bool:
        """Whether it may apply to an article of unknown id, in the round of `brand`.

        The default model's round, whose brand is "", takes articles of any brand.
        """
        if not brand:
            return bool(self)
        return bool(self._all_brands & {None, "", brand_key(brand)})
