"""Settings that people type match in any letter case."""

from headsmith_generator.options import NO_VERIFIER, GeneratorOptions
from headsmith_generator.style.house import read_house_style
from headsmith_shared.rpc.grants import parse_token_line
from headsmith_trainer.recipes.loader import load_recipe
from tests.support.processes import headsmith


def test_in_files(tmp_path):
    path = tmp_path / "style.toml"
    path.write_text('[Default]\nCase = "SENTENCE"\nquotes = "Any"\nfinal_punctuation = "None"')
    style = read_house_style(path).default
    assert (style.case, style.quotes, style.final_punctuation) == ("sentence", "any", "none")
    assert parse_token_line("ToKen Suggest,READ")[1].scopes == ("suggest", "read")


def test_in_recipes_and_options():
    recipe = load_recipe("Tiny", ["Device=CPU", "schedule=Inverse-Sqrt", "corpus=Dir", "out=Out"])
    assert (recipe.device, recipe.schedule, recipe.out) == ("cpu", "inverse-sqrt", "Out")
    options = GeneratorOptions(device="CUDA:1", precision="Int8", verifier="None")
    assert (options.device, options.precision, options.verifier) == ("cuda:1", "int8", NO_VERIFIER)
    assert GeneratorOptions(verifier="Org/Model").verifier == "Org/Model"


def test_in_flags():
    shown = headsmith("corpus", "show", "-", "--date-order=DMY", input="body,date\nA,02/03/2024\n")
    assert "2024-03-02" in shown.stdout
