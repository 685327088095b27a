import numpy as np
import pytest
import torch
import transformers
from recordings import RATE, speech

from earwitness.encoders.filterbank import Filterbank
from earwitness.encoders.loading import load_encoder, resolve
from earwitness.models.taps import Tap
from earwitness.runtime.graph_encoder import GraphEncoder


def transformers_layers(source, depth, waveform):
    place = {"revision": source.revision}
    model = transformers.Wav2Vec2BertModel.from_pretrained(
        source.name, num_hidden_layers=depth, **place
    )
    extractor = transformers.SeamlessM4TFeatureExtractor.from_pretrained(source.name, **place)
    inputs = extractor(waveform, sampling_rate=RATE, return_tensors="pt")
    valid = int(inputs.attention_mask.sum())
    with torch.no_grad():
        layers = model(**inputs, output_hidden_states=True).hidden_states[1:]
    return [layer[:, :valid] for layer in layers]


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize("samples", [9600, 9760, 64_600])
def test_tiny_weights_match_transformers(tiny_encoder, samples):
    source, waveform = resolve(str(tiny_encoder())), speech()[:samples]
    ours = load_encoder(source, 3)(torch.tensor(waveform)[None])
    for found, expected in zip(ours, transformers_layers(source, 3, waveform), strict=True):
        assert error(found, expected) < 1e-4


def test_real_weights_match_transformers_and_so_do_the_graphs():
    source, waveform = resolve("w2v-bert-2.0"), speech()[: 3 * RATE]
    encoder, batch = load_encoder(source, 4), torch.tensor(waveform)[None]
    expected = transformers_layers(source, 4, waveform)
    assert max(map(error, encoder(batch), expected)) < 1e-4
    assert encoder.full_parameters == pytest.approx(580e6, rel=0.005)
    taps = [Tap("frames", (layer,)) for layer in (1, 2, 3, 4)]
    for precision, tolerance in ("float32", 1e-4), ("int8", 0.08):
        found = GraphEncoder(source, precision, taps)(waveform)
        assert max(map(error, (torch.tensor(found[tap]) for tap in taps), expected)) < tolerance


def test_packed_windows_do_not_affect_each_other(tiny_encoder):
    encoder = load_encoder(resolve(str(tiny_encoder())))
    groups = [
        torch.tensor(speech()[: n * length]).view(n, -1) for n, length in [(2, 9999), (1, 30_000)]
    ]
    for group, (layers, _) in zip(groups, encoder.encode_groups(groups), strict=True):
        for index, window in enumerate(group):
            assert error(layers[-1][index], encoder(window[None])[-1][0]) < 1e-5


def test_prompts_pass_through_the_whole_block_as_in_transformers(tiny_encoder):
    folder = str(tiny_encoder())
    encoder, model = load_encoder(resolve(folder)), transformers.AutoModel.from_pretrained(folder)
    waveforms, prompts = torch.tensor(speech()[:32_000]).view(2, -1), torch.randn(4, 2, 10, 32)
    frames = model.feature_projection(Filterbank()(waveforms))[0]
    for layer, own in zip(model.encoder.layers, prompts, strict=True):
        frames = layer(torch.cat([own, frames], 1))[:, 10:]
    assert error(encoder(waveforms, prompts)[-1], frames.detach()) < 1e-4


def test_the_hamming_filterbank_is_kaldis():
    tools = transformers.audio_utils
    bands = tools.mel_filter_bank(257, 80, 20, 8000, RATE, None, "kaldi", True)
    expected = tools.spectrogram(
        speech() * 2**15,
        tools.window_function(400, "hamming", periodic=False),
        *(400, 160, 512),
        power=2,
        center=False,
        preemphasis=0.97,
        mel_filters=bands,
        mel_floor=1.192092955078125e-07,
        log_mel="log",
        remove_dc_offset=True,
    )
    found = Filterbank("hamming").log_mel(torch.tensor(speech())[None])[0]
    np.testing.assert_allclose(found, expected.T, atol=0.01)
