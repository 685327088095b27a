import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.fft import dct
from scipy.interpolate import CubicSpline

from earwitness.networks.cqcc import SCALES, Cqcc, bands, constant_q_power

PRESETS = ["default", "baseline-2021"]


def noise(*shape):
    return 0.1 * torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def plain_cqcc(x, preset):
    """The definition, a bin at a time in float64."""
    centres, widths = bands(preset)
    spectrum, length = np.fft.fft(x.astype(np.float64)), len(x)
    sizes = np.maximum(4, np.round(widths * length / 16000)).astype(int)
    rows = np.zeros((len(centres), sizes[-1]), complex)
    for row, centre, size in zip(rows, centres, sizes, strict=True):
        m = np.arange(-(size // 2), (size + 1) // 2)
        window = 0.5 + 0.5 * np.cos(2 * np.pi * m / size)
        row[m] = spectrum[int(centre * length / 16000) + m] * window
    logs = np.log(np.abs(np.fft.ifft(rows) * 2 * sizes[-1] / length) ** 2 + 2.2204e-16)
    grid = np.arange(centres[0], centres[-1] + 1e-9, SCALES[preset][1] / 16)
    assert len(grid) == {"default": 8059, "baseline-2021": 1009}[preset]
    orders = [dct(CubicSpline(centres, logs)(grid), axis=0, norm="ortho")[:20].T]
    times = np.arange(sizes[-1])
    for _ in range(2):
        shifted = (n * orders[-1][np.clip(times + n, 0, times[-1])] for n in range(-3, 4))
        orders.append(sum(shifted) / 28)
    return np.hstack(orders)


@pytest.mark.parametrize(("preset", "key"), [("default", "mag_b96"), ("baseline-2021", "mag_b12")])
def test_magnitudes_match_the_asvspoof_organisers(shared, preset, key):
    reference = np.load(shared / "reference/cqt_reference.npz")
    power = constant_q_power(torch.from_numpy(reference["x"])[None], preset)[0]
    np.testing.assert_allclose(power.sqrt(), reference[key], rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize(("preset", "shape"), [("default", (863, 473)), (PRESETS[1], (73, 1973))])
def test_a_standard_window_has_the_published_shape(preset, shape):
    assert constant_q_power(noise(1, 64_600), preset).shape[1:] == shape


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("cutoff_hz", [8000, 3400])
def test_coefficients_match_scipy_even_where_bands_are_empty(preset, cutoff_hz):
    x = torch.fft.irfft(torch.fft.rfft(noise(8000))[: cutoff_hz // 2], 8000)
    expected = plain_cqcc(x.numpy(), preset)
    np.testing.assert_allclose(Cqcc(preset)(x[None], len(expected))[0], expected, atol=0.02)


def test_frames_are_averaged():
    x = noise(1, 8000)
    full = Cqcc("baseline-2021")(x, 244)
    pooled = Cqcc("baseline-2021")(x, 61)
    torch.testing.assert_close(pooled, full.view(1, 61, 4, 60).mean(2), atol=1e-3, rtol=1e-5)


@settings(max_examples=15)
@given(st.sampled_from(PRESETS), st.integers(400, 6000), st.integers(1, 40))
def test_an_item_is_finite_and_independent_of_its_batch(preset, samples, frames):
    batch = noise(2, samples) * torch.tensor([[0.0], [1.0]])
    together = Cqcc(preset)(batch, frames)
    assert together.shape == (2, frames, 60) and together.isfinite().all()
    torch.testing.assert_close(together[1:], Cqcc(preset)(batch[1:], frames))


def test_it_has_no_state_and_ignores_autocast():
    cqcc, x = Cqcc(), noise(1, 4000)
    with torch.autocast("cpu"):
        mixed = cqcc(x, 12)
    assert torch.equal(mixed, cqcc(x, 12))
    assert not cqcc.state_dict()
