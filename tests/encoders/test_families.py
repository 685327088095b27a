"""Each encoder family against its maker's library."""

from pathlib import Path

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file

from earwitness.encoders.loading import load_encoder, resolve
from earwitness.errors import ModelError

WAV2VEC2 = ["wav2vec2", "wav2vec2-base", "hubert", "hubert-base", "wavlm", "wavlm-base"]
KINDS = ["w2v-bert", *WAV2VEC2, "qwen3-omni", "dasheng", "xeus"]


def loaded(folder, depth=None):
    return load_encoder(resolve(str(folder)), depth)


def noise(batch=2, samples=4000):
    """The items differ widely in level and offset."""
    values = torch.randn(batch, samples, generator=torch.Generator().manual_seed(samples))
    return (values + 0.2) * torch.tensor([[0.3], [1e-3]])[:batch]


def assert_same(ours, theirs, tolerance=1e-4):
    torch.testing.assert_close(list(ours), list(theirs), atol=tolerance, rtol=tolerance)


def transformers_layers(name, waveforms, prompts=None):
    """Block outputs of the library's own forward pass, with prompts put in by hooks."""
    model = transformers.AutoModel.from_pretrained(name).eval()
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    inputs = extractor(waveforms.numpy(), sampling_rate=16_000, return_tensors="pt").input_values
    if prompts is None:
        return model(inputs, output_hidden_states=True).hidden_states[1:]
    count, outputs = prompts.shape[2], []

    def before(_, given):
        frames = outputs[-1] if outputs else given[0]
        return torch.cat([prompts[len(outputs)], frames], dim=1), *given[1:]

    def after(_, __, result):
        outputs.append((result[0] if isinstance(result, tuple) else result)[:, count:])

    for block in model.encoder.layers:
        block.register_forward_pre_hook(before)
        block.register_forward_hook(after)
    model(inputs)
    return outputs


@pytest.mark.parametrize("kind", WAV2VEC2)
@pytest.mark.parametrize("prompted", [False, True])
def test_wav2vec2_family_matches_transformers(tiny_encoder, kind, prompted):
    prompts = torch.randn(4, 2, 3, 32) if prompted else None
    ours = loaded(tiny_encoder(kind))(noise(), prompts)
    assert ours[0].shape == (2, (4000 - 400) // 320 + 1, 32)
    assert_same(ours, transformers_layers(tiny_encoder(kind), noise(), prompts))


def test_real_wav2vec2_base_matches_transformers():
    try:
        source = resolve("wav2vec2-base-960h")
    except ModelError as error:
        pytest.skip(str(error))
    encoder, waveforms = load_encoder(source), noise(1, 8000)
    assert encoder.full_parameters == 94_370_944
    assert_same(encoder(waveforms), transformers_layers(source.name, waveforms), 1e-3)


@pytest.mark.parametrize("samples", [3000, 16_000, 16_160, 32_000, 64_600])
def test_qwen3_omni_matches_transformers(tiny_encoder, samples):
    from transformers.models.qwen3_omni_moe.modeling_qwen3_omni_moe import Qwen3OmniMoeAudioEncoder

    folder, waveforms = tiny_encoder("qwen3-omni"), noise(2, samples)
    tower = Qwen3OmniMoeAudioEncoder.from_pretrained(folder / "tower", dtype=torch.float32)
    features = transformers.WhisperFeatureExtractor.from_pretrained(folder)(
        waveforms.numpy(), sampling_rate=16_000, padding=True, return_attention_mask=True
    ).convert_to_tensors("pt")
    packed = tower(
        torch.cat(list(features.input_features), dim=1),
        features.attention_mask.sum(dim=1),
        output_hidden_states=True,
    ).hidden_states[1:]
    for place in (folder, folder / "tower"):
        assert_same(loaded(place)(waveforms), [layer.view(2, -1, 32) for layer in packed])


def test_dasheng_matches_the_outputs_of_its_makers_package(tiny_encoder):
    recorded = load_file(tiny_encoder("dasheng") / "recorded.safetensors")
    assert_same(loaded(tiny_encoder("dasheng"))(recorded["waveform"]), recorded["layers"])


def test_xeus_loads_the_published_names_and_matches_espnet(tiny_encoder):
    folder = Path(__file__).with_name("xeus")
    assert "encoder.embed.0.convs.0.weight_g" in load_file(folder / "weights.safetensors")
    recorded = load_file(folder / "recorded.safetensors")
    assert_same(loaded(tiny_encoder("xeus"))(recorded["waveform"]), recorded["layers"])


@pytest.mark.parametrize("kind", WAV2VEC2)
def test_clips_of_unequal_length_share_a_padded_batch_unchanged(tiny_encoder, kind):
    encoder, groups = loaded(tiny_encoder(kind)), [noise(2, 4000), noise(1, 9000), noise(1, 2500)]
    for group, together in zip(groups, encoder.encode_padded(groups), strict=True):
        assert_same(together.layers, encoder(group))


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_encoder_is_the_frozen_start_of_the_whole(tiny_encoder, kind):
    source = resolve(str(tiny_encoder(kind)))
    whole, cut = load_encoder(source), load_encoder(source, 1).train()
    assert (whole.depth, cut.depth, cut.width) == (source.layers, 1, source.width)
    assert cut.full_parameters == whole.full_parameters > sum(p.numel() for p in cut.parameters())
    assert not any(module.training for module in cut.modules())
    assert {(p.requires_grad, p.dtype) for p in cut.parameters()} == {(False, torch.float32)}
    assert_same(cut(noise()), whole(noise())[:1])


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=5)
@given(samples=st.integers(800, 20_000))
def test_an_item_does_not_depend_on_its_batch(tiny_encoder, kind, samples):
    encoder, waveforms = loaded(tiny_encoder(kind), 2), noise(2, samples)
    waveforms[:, samples // 2 :] = 0
    assert_same(encoder(waveforms[1:]), [layer[1:] for layer in encoder(waveforms)], 1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_are_the_same_under_checkpointing(tiny_encoder, kind):
    encoder = loaded(tiny_encoder(kind), 2)
    tuned = list(encoder.blocks.requires_grad_().parameters())
    prompts = None
    if encoder.takes_prompts:
        tuned.append(prompts := torch.randn(2, 2, 3, encoder.width, requires_grad=True))
    plain = torch.autograd.grad(encoder(noise(), prompts)[-1].sin().sum(), tuned)
    encoder.checkpointing = True
    assert_same(torch.autograd.grad(encoder(noise(), prompts)[-1].sin().sum(), tuned), plain)
    assert plain[-1].abs().sum() > 0


@pytest.mark.parametrize("kind", KINDS)
def test_mixed_precision_stays_close(tiny_encoder, kind):
    encoder = loaded(tiny_encoder(kind), 2)
    with torch.autocast("cpu"):
        mixed = encoder(noise())[-1].float()
    assert torch.cosine_similarity(mixed, encoder(noise())[-1], dim=-1).mean() > 0.99
