import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from earwitness.errors import UsageError
from earwitness.models.head_settings import AasistSettings, CrossLayerSettings, MhfaSettings
from earwitness.networks.heads.aasist import GraphPool, HeterogeneousAttention
from earwitness.networks.heads.cross_layer import Dsu, attentive_statistics
from earwitness.networks.heads.head import Features
from earwitness.networks.prompts import Prompts
from earwitness.networks.stored_heads import build_head

WIDTH = 16
VARIANTS = [
    MhfaSettings(),
    MhfaSettings(normalise=False, cqcc="none", dropout_on="pooled"),
    MhfaSettings(fusion_query="cqcc", fusion_norm=True),
    AasistSettings(fusion_width=24),
    CrossLayerSettings(dsu=1),
    CrossLayerSettings(weighting="mlp", dsu_on="compressed-values", adapter=True, mlp=True),
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def built(settings, batch=3, frames=25):
    layers = 1 if settings.form == "layer-mean" else 3
    features = Features(torch.randn(batch, layers, frames, WIDTH), torch.randn(batch, frames, 60))
    return build_head(settings, layers, WIDTH), features


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


@hypothesis_settings(max_examples=20)
@given(st.sampled_from(VARIANTS), st.integers(3, 60))
def test_a_score_does_not_depend_on_the_batch(settings, frames):
    torch.manual_seed(frames)
    head, features = built(settings, frames=frames)
    together = head.eval()(features)
    assert together.shape == (3, 2)
    alone = head(Features(features.layers[1:2], features.cqcc[1:2]))
    torch.testing.assert_close(alone, together[1:2], atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("settings", VARIANTS)
@pytest.mark.parametrize(("batch", "mixed"), [(1, False), (3, True)])
def test_every_parameter_gets_a_finite_gradient(settings, batch, mixed):
    head, features = built(settings, batch)
    with torch.autocast("cpu", enabled=mixed):
        logits = head(features)
    logits.float().square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in head.parameters())


@pytest.mark.parametrize("settings", [VARIANTS[0], VARIANTS[3], VARIANTS[4]])
def test_a_head_learns_a_separable_task(settings):
    head, features = built(settings, batch=8)
    labels = torch.arange(8) % 2
    features.layers[labels == 1, ..., :4] += 2
    optimiser = torch.optim.Adam(head.parameters(), 1e-3)
    for _ in range(25):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(head(features), labels).backward()
        optimiser.step()
    scores = head.score(head.eval()(features))
    assert scores[labels == 1].min() > scores[labels == 0].max()


def test_normalisation_removes_the_encoders_scale_and_sets_700():
    head, features = built(MhfaSettings(cqcc="none"))
    seen = []
    head.fusion.encoder_projection.register_forward_pre_hook(lambda _, given: seen.extend(given))
    head(features), head(Features(features.layers * 150))
    torch.testing.assert_close(*seen, rtol=1e-4, atol=1e-2)
    assert seen[0].square().mean().sqrt().item() == pytest.approx(700, rel=1e-4)


def test_fusion_adds_attended_cqcc_in_float32():
    head, features = built(MhfaSettings(normalise=False))
    fusion, constant = head.fusion.eval(), features.cqcc[:, :1].expand(-1, 25, -1)
    attention = fusion.attention
    value = fusion.cqcc_projection(constant) @ attention.in_proj_weight[256:].T
    expected = fusion.encoder_projection(features.layers[:, 0]) + attention.out_proj(value)
    with torch.autocast("cpu"):
        torch.testing.assert_close(fusion(Features(features.layers, constant)), expected)


def test_aasist_takes_mhfas_fusion():
    mhfa, aasist = build_head(MhfaSettings(), 1, WIDTH), build_head(AasistSettings(), 1, WIDTH)
    aasist.fusion.load_state_dict(mhfa.fusion.state_dict())
    assert {name.split(".")[0] for name in aasist.state_dict()} == {"fusion", "backend"}


def test_mhfa_with_flat_attention_reads_the_time_mean():
    backend, frames = build_head(MhfaSettings(), 1, WIDTH).backend.eval(), torch.randn(2, 9, 128)
    torch.nn.init.zeros_(backend.attention.weight)
    torch.testing.assert_close(backend(frames), backend(frames.mean(dim=1, keepdim=True)))


def test_aasist_has_the_published_graph_sizes():
    head, features = built(AasistSettings(), batch=1, frames=201)
    shapes = []
    for module in head.modules():
        if isinstance(module, GraphPool):
            module.register_forward_pre_hook(lambda _, given: shapes.append(given[0].shape[1:]))
    logits = head(features)
    assert shapes == [(67, 64), (42, 64), *[(33, 32), (21, 32)] * 2]
    assert head.score(logits) == logits[:, 1]
    difference = build_head(AasistSettings(score="difference"), 1, WIDTH)
    assert difference.score(logits) == logits[:, 1] - logits[:, 0]


def test_heterogeneous_attention_follows_its_formula():
    layer = HeterogeneousAttention(4, 3).eval()
    attention, temporal, spectral = layer.attention, torch.randn(1, 2, 4), torch.randn(1, 3, 4)
    attention.edges.data *= 300
    nodes = torch.cat([layer.temporal(temporal), layer.spectral(spectral)], dim=1)[0]
    kinds = [[0, 0, 1, 1, 1]] * 2 + [[1, 1, 2, 2, 2]] * 3
    updated = torch.cat(layer(temporal, spectral, torch.randn(1, 1, 4))[:2], dim=1)[0]
    for node, edge_kinds, result in zip(nodes, kinds, updated, strict=True):
        logits = (attention.pairs(node * nodes).tanh() * attention.edges.T[edge_kinds]).sum(dim=1)
        mixed = attention.attended((logits / 100).softmax(dim=0) @ nodes) + attention.own(node)
        torch.testing.assert_close(result, torch.selu(mixed), atol=1e-4, rtol=1e-4)


def test_graph_pooling_keeps_the_top_half_scaled():
    pool, nodes = GraphPool(1).eval(), torch.tensor([[[1.0], [3], [-2], [2], [0]]])
    pool.load_state_dict({"gate.1.weight": torch.ones(1, 1), "gate.1.bias": torch.zeros(1)})
    kept = torch.tensor([[[3.0], [2]]])
    torch.testing.assert_close(pool(nodes), kept * kept.sigmoid())


def test_attentive_statistics_are_weighted_moments():
    logits = torch.tensor([[[1.0, 1], [3, 0]]]).log()
    pooled = attentive_statistics(logits, torch.tensor([[[0.0], [4]]]))
    assert pooled[0].tolist() == pytest.approx([3, 3**0.5, 0, 1e-3])


def test_dsu_moves_statistics_by_their_spread_over_the_batch():
    frames = torch.randn(400, 30, 8) + 5 * torch.randn(400, 1, 8)
    moved = Dsu(1)(frames)
    assert (moved - frames).mean(dim=1).std().item() == pytest.approx(5, rel=0.1)
    assert (moved.std(dim=1) - frames.std(dim=1)).std().item() == pytest.approx(0.13, rel=0.1)
    assert torch.corrcoef(torch.stack([moved[0, :, 0], frames[0, :, 0]]))[0, 1] > 0.9999


def test_dsu_is_drawn_per_batch_and_only_in_training():
    frames = torch.randn(2, 5, 3)
    assert 120 < sum(Dsu(0.7)(frames) is not frames for _ in range(200)) < 160
    assert Dsu(1).eval()(frames) is frames
    assert torch.equal(Dsu(1)(frames[:1]), frames[:1])


def test_prompts_and_head_are_under_one_percent_of_w2v_bert():
    with torch.device("meta"):
        head = build_head(CrossLayerSettings(adapter=True, mlp=True), 24, 1024)
        assert 4.9e6 < size(head) + size(Prompts(24, 1024)) < 0.01 * 580e6


def test_heads_must_divide_widths():
    with pytest.raises(UsageError, match="multiple of fusion_heads"):
        MhfaSettings.parse({"fusion_heads": 5}, "recipe")
    with pytest.raises(UsageError, match="must divide"):
        build_head(CrossLayerSettings(layer_heads=5), 2, WIDTH)


def test_settings_are_read_without_torch():
    code = "import sys, earwitness.models.head_settings; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
