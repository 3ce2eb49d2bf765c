"""A GPU's fused attention crashes with "misaligned address" on a bias that starts at an odd place.

A CPU does not mind, so this looks at every bias that reaches the kernel.
"""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from headsmith_generator.engine.runner import decoding_state
from headsmith_shared.models.classifier import open_verifier
from headsmith_shared.models.family import CacheLayout
from headsmith_shared.models.loader import load_model
from tests.support.churn import GRAPHS, SLOTS, random_steps
from tests.support.tiny_models import KINDS

PROMPT, HEADLINE = [*range(10, 30)], [*range(40, 48)]


class BiasOffsets(TorchFunctionMode):
    """Notes where in its storage each bias starts. torch aligns the storage itself."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if function is scaled_dot_product_attention:
            bias = arguments[3] if len(arguments) > 3 else keywords.get("attn_mask")
            if bias is not None:
                self.seen.add(bias.storage_offset())
        return function(*arguments, **keywords)


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_every_bias_of_a_writer_starts_where_its_storage_does(kind, tiny_models):
    network = load_model(str(tiny_models[kind])).network
    with BiasOffsets() as offsets:
        network([PROMPT], [HEADLINE[:1]])
        network([PROMPT, PROMPT[:3]], [HEADLINE[:2], HEADLINE])
        for layout in (CacheLayout(), SLOTS, GRAPHS):
            for _ in random_steps(network, decoding_state(network, layout)):
                pass
    assert offsets.seen == {0}


@torch.no_grad()
def test_so_does_every_bias_of_the_verifier(tiny_models):
    network = open_verifier(str(tiny_models["nli"])).network
    with BiasOffsets() as offsets:
        network([PROMPT, PROMPT[:1]])
    assert offsets.seen == {0}
