import pytest
import torch

from headsmith_shared.models.dropout import Dropout, unscaled_attention


def test_it_drops_its_share_keeps_the_mean_and_follows_torchs_seed():
    ones, layer = torch.ones(999, 1001), Dropout(0.1)
    torch.manual_seed(0)
    first, second = layer(ones), layer(ones)
    assert ((first == 0).float().mean().item(), first.mean().item()) == pytest.approx(
        (0.1, 1), abs=0.002
    )
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(0.01, abs=0.001)
    torch.manual_seed(0)
    assert (layer(ones).equal(first), layer.eval()(ones).equal(ones)) == (True, True)


@pytest.mark.parametrize("mask", [torch.tensor([True, True, False]), torch.tensor([0.5, -1, -9])])
def test_attention_with_dropout_is_on_average_attention_without(mask):
    torch.manual_seed(0)
    projections, mask = torch.randn(3, 1, 2, 3, 4), mask.expand(3, 3)
    many = unscaled_attention(*projections.expand(3, 20_000, 2, 3, 4), mask, 0.3)
    assert many.std(0).min() > 0
    torch.testing.assert_close(
        many.mean(0), unscaled_attention(*projections, mask, 0)[0], atol=0.03, rtol=0
    )
