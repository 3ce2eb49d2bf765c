"""The slots of a house style: the built-in ones, and a house's changes to them."""

import pytest

from headsmith_generator.style.house import HouseStyle, read_house_style
from headsmith_shared.errors import HeadsmithError

BUILT_IN = ["web", "seo", "push", "social", "newsletter", "standfirst", "description"]
USUAL = HouseStyle().slots


@pytest.fixture
def house_of(tmp_path):
    def read(content):
        (tmp_path / "style.toml").write_text(content)
        return read_house_style(tmp_path / "style.toml")

    return read


def test_the_built_in_slots_exist_beside_a_houses_own(house_of):
    house = house_of(
        """
        [default.slots.print]
        max_chars = 30
        [brands.Courier.slots]
        PRINT = { max_chars = 25 }
        teaser = { sentence = true, instructions = "Hold back the result.", examples = ["Guess."] }
        """
    )
    assert list(USUAL) == BUILT_IN
    assert list(house.slots) == [*BUILT_IN, "print", "teaser"]
    assert list(house.of("Post").slots) == [*BUILT_IN, "print"]
    courier = house.of("courier").slots
    assert courier["print"].max_chars == 25
    teaser = {"sentence": True, "instructions": "Hold back the result.", "examples": ["Guess."]}
    assert courier["teaser"].model_dump(exclude_defaults=True) == teaser
    assert house.sentence_slots("") == ["social", "standfirst", "description"]
    assert house.sentence_slots("Courier") == ["social", "standfirst", "description", "teaser"]


def test_a_house_and_then_a_brand_change_only_the_keys_that_they_give(house_of):
    house = house_of(
        """
        [default.slots]
        Standfirst = { examples = ["The zoo has a new otter."] }
        social = { sentence = false }
        [brands.Courier.slots]
        standfirst = { max_chars = 120 }
        seo = { instructions = "" }
        """
    )
    default, courier = house.of("").slots, house.of("Courier").slots
    expected = USUAL["standfirst"].model_dump() | {"examples": ["The zoo has a new otter."]}
    assert default["standfirst"].model_dump() == expected
    assert courier["standfirst"].model_dump() == expected | {"max_chars": 120}
    assert (courier["seo"].instructions, courier["seo"].max_chars) == ("", 60)
    assert default["seo"].instructions
    assert house.sentence_slots("Courier") == ["standfirst", "description"]


def test_a_file_that_gives_only_lengths_has_exactly_those(house_of):
    house = house_of(
        """
        format_version = 1
        [default.slots]
        web = { min_chars = 20, max_chars = 80 }
        seo = { min_chars = 70 }
        push = {}
        social = { max_chars = 280 }
        [brands.Courier]
        slots.web = { max_chars = 100 }
        slots.social = {}
        """
    )

    def lengths(brand):
        slots = house.of(brand).slots
        return [(slots[each].min_chars, slots[each].max_chars) for each in BUILT_IN[:4]]

    assert lengths("") == [(20, 80), (70, None), (0, None), (0, 280)]
    assert lengths("Courier") == [(0, 100), (70, None), (0, None), (0, None)]


def test_the_version_changes_when_a_key_is_no_longer_inherited(house_of):
    inherits = house_of("[default.slots.social]\nmax_chars = 90")
    assert house_of("# A note.\n[default.slots.social]\nmax_chars=90").version == inherits.version
    overrides = house_of("[default.slots.social]\nmax_chars = 90\nsentence = false")
    assert overrides.version != inherits.version


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('sentence = "yes"', "sentence: Input should be a valid boolean"),
        (f'instructions = "{"x" * 501}"', "instructions: String should have at most 500"),
        ('examples = "One"', "examples: Input should be a valid list"),
        (f"examples = {list('abcdef')}", "examples: List should have at most 5"),
        (r'examples = ["a\u0007b"]', "examples.0: it has a control character"),
    ],
)
def test_a_bad_key_of_a_slot_is_named(house_of, keys, cause):
    with pytest.raises(HeadsmithError, match=f"style.toml: default.slots.teaser.{cause}"):
        house_of(f"[default.slots.teaser]\n{keys}")
