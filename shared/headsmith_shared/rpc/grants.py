"""What a token allows: its scopes and its brands, as a line of the token file gives them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten

SCOPES = ("suggest", "record", "read", "admin")
_LINE = re.compile(r"(?P<token>[!-~]+)(?:\s+(?P<scopes>\S.*?))??(?:\s+(?i:brands)=(?P<brands>.*))?")


@dataclass(frozen=True)
class Grant:
    """The scopes and brands of one token. "admin" includes the other scopes."""

    scopes: tuple[str, ...] = SCOPES
    brands: tuple[str, ...] = ()  # Empty for all.

    def has(self, *scopes: str) -> bool:
        """Whether it has any of these."""
        return not {"admin", *scopes}.isdisjoint(self.scopes)

    def require(self, scopes: Collection[str]) -> None:
        if not self.has(*scopes):
            raise _refusal(f"this token lacks the scope {' or '.join(scopes)}")

    def covers(self, brand: str) -> bool:
        return not self.brands or brand.strip().casefold() in map(str.casefold, self.brands)

    def brand_for(self, named: str) -> str:
        """The brand that a request is for. A token's only brand need not be named."""
        if not named and len(self.brands) == 1:
            return self.brands[0]
        self.require_brands([named])
        return named

    def require_brands(self, brands: Iterable[str]) -> None:
        if not all(map(self.covers, brands)):
            raise _refusal(f"this token is only for the brand {shorten(' or '.join(self.brands))}")

    def require_all_brands(self) -> None:
        if self.brands:
            raise _refusal("this needs a token for all brands")

    def listed_brands(self, known: Iterable[str]) -> list[str]:
        """The brands to offer its holder, in order. Of two spellings, the later is kept."""
        by_key = {each.casefold(): each for each in self.brands or known if each}
        return [by_key[key] for key in sorted(by_key)]


def parse_token_line(line: str) -> tuple[str, Grant]:
    """Read `TOKEN [SCOPE,SCOPE] [brands=NAME,NAME]`. Errors quote none of this secret."""
    if not (found := _LINE.fullmatch(line.strip())):
        raise invalid_setting("a token is ASCII without spaces, and not empty")
    scopes, brands = _listed(found["scopes"] and found["scopes"].lower()), _listed(found["brands"])
    if not (set(scopes) <= set(SCOPES) and all(brands)):
        raise invalid_setting(
            "a token may be followed only by scopes and brands, as in 'TOKEN suggest,record "
            f"brands=Courier,Daily Post'. The scopes are {', '.join(SCOPES)}"
        )
    return found["token"], Grant(scopes or SCOPES, brands)


def _listed(text: str | None) -> tuple[str, ...]:
    return () if text is None else tuple(map(str.strip, text.split(",")))


def _refusal(message: str) -> HeadsmithError:
    return HeadsmithError(Reason.NOT_ALLOWED, message)
