"""Which headlines an adapter may be taught."""

from headsmith_workflows import Verified
from tests.support.places import ARTICLE
from tests.support.training import corpus_of, quiet_caller, recipe_of, run_here


def test_an_unsupported_or_sensational_headline_does_not_pass():
    headlines = [
        "Bridge to close",
        "Bridge to close for 77 years",
        "Bridge to close!",
        "BRIDGE to close",
    ]
    passed = Verified("none")(quiet_caller(), [(ARTICLE, each) for each in headlines])
    assert passed == [True, False, False, False]


def test_the_verifier_is_asked_about_what_the_model_reads_and_the_rest_is_left_out(
    tiny_models, tmp_path
):
    asked = []

    def verify(claims):
        asked.extend(claims)
        return [at < 5 for at in range(len(claims))]

    corpus = corpus_of(tmp_path / "corpus", title="Bridge to close")
    keys = {"model": tiny_models["gpt2"], "corpus": corpus, "out": tmp_path / "out"}
    recipe = recipe_of("adapter", "min_overlap=0", "opening_characters=20", "batch_size=1", **keys)
    metrics = run_here(recipe, verify=verify)
    assert (len(asked), max(len(text) for text, _ in asked) <= 20) == (33, True)
    assert len(metrics.of_kind("step")) == 5
