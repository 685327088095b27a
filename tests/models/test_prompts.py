import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from earwitness.errors import UsageError
from earwitness.networks.prompts import Prompts, haar


def test_each_of_four_tokens_is_one_band():
    tokens = torch.tensor([[1.0, 2], [4, 8], [0, 0], [0, 2]])
    assert haar(tokens).tolist() == [[7.5, 1], [-4.5, -1], [-2.5, -1], [1.5, 1]]


@given(st.integers(0, 4), st.integers(1, 9))
def test_the_transform_keeps_the_norm(row_pairs, column_pairs):
    tokens = torch.randn(3, 2 * row_pairs, 2 * column_pairs)
    torch.testing.assert_close(haar(tokens).norm(dim=(1, 2)), tokens.norm(dim=(1, 2)))


def test_published_size_order_and_range():
    prompts = Prompts(24, 1024).eval()
    assert sum(p.numel() for p in prompts.parameters()) == 245_760
    assert prompts.plain.abs().max().item() == pytest.approx((3 / 1024) ** 0.5, rel=1e-3)
    tokens = prompts(2)
    assert tokens.shape == (24, 2, 10, 1024)
    assert torch.equal(tokens[:, 1], torch.cat([haar(prompts.wavelet), prompts.plain], dim=1))


def test_dropout_follows_the_transform_and_differs_by_item():
    torch.manual_seed(0)
    dropped = Prompts(4, 256, plain=0)(2) == 0
    assert dropped.float().mean().item() == pytest.approx(0.1, abs=0.02)
    assert not torch.equal(dropped[:, 0], dropped[:, 1])


def test_an_odd_wavelet_count_is_refused():
    with pytest.raises(UsageError, match="even"):
        Prompts(2, 8, wavelet=3)
