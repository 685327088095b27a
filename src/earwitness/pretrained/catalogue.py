"""The encoders known by a short name, and the facts about them that reports need."""

from dataclasses import dataclass
from typing import Literal

Family = Literal["w2v-bert", "wav2vec2", "xeus", "dasheng", "qwen3-omni"]


@dataclass(frozen=True)
class Entry:
    """`None` stands for a fact that is not known."""

    hub_id: str
    family: Family
    layers: int
    width: int
    licence: str | None
    parameters: int | None = None
    """Rounded, as published."""
    languages: int | None = None
    hours: int | None = None
    objective: str | None = None
    corpora: tuple[str, ...] | None = None
    """Corpora known to be in the pretraining data; there may be others."""
    revision: str | None = None
    """The commit used unless another is asked for. `None` means the newest."""
    units: int = 0


_XLSR_CORPORA = ("MLS", "Common Voice", "BABEL")
_XLS_R_CORPORA = (*_XLSR_CORPORA, "VoxPopuli", "VoxLingua107")
_GENERAL_AUDIO = ("AudioSet", "ACAV100M", "VGGSound", "MTG-Jamendo")
_MILLION = 1_000_000

# fmt: off
CATALOGUE: dict[str, Entry] = {
    "w2v-bert-2.0": Entry(
        "facebook/w2v-bert-2.0", "w2v-bert", 24, 1024, "MIT",
        580 * _MILLION, 143, 4_500_000, "contrastive and masked prediction",
        revision="da985ba0987f70aaeb84a80f2851cfac8c697a7b", units=4096,
    ),
    "wav2vec2-lv60": Entry(
        "facebook/wav2vec2-large-lv60", "wav2vec2", 24, 1024, "Apache-2.0",
        315 * _MILLION, 1, 60_000, "contrastive", ("Libri-Light",),
    ),
    "xlsr-53": Entry(
        "facebook/wav2vec2-large-xlsr-53", "wav2vec2", 24, 1024, "Apache-2.0",
        315 * _MILLION, 53, 56_000, "contrastive", _XLSR_CORPORA,
    ),
    "xls-r-300m": Entry(
        "facebook/wav2vec2-xls-r-300m", "wav2vec2", 24, 1024, "Apache-2.0",
        315 * _MILLION, 128, 436_000, "contrastive", _XLS_R_CORPORA,
    ),
    "mms-300m": Entry(
        "facebook/mms-300m", "wav2vec2", 24, 1024, "CC BY-NC 4.0",
        315 * _MILLION, 1406, 491_000, "contrastive", (*_XLS_R_CORPORA, "MMS-lab"),
    ),
    "hubert-large": Entry(
        "facebook/hubert-large-ll60k", "wav2vec2", 24, 1024, "Apache-2.0",
        315 * _MILLION, 1, 60_000, "masked prediction", ("Libri-Light",),
    ),
    "wavlm-large": Entry(
        "microsoft/wavlm-large", "wav2vec2", 24, 1024, None,
        315 * _MILLION, 1, 94_000, "masked prediction and denoising",
        ("Libri-Light", "GigaSpeech", "VoxPopuli"),
    ),
    "mhubert-147": Entry(
        "utter-project/mHuBERT-147", "wav2vec2", 12, 768, "CC BY-NC-SA 4.0",
        95 * _MILLION, 147, 90_000, "masked prediction",
        ("MLS", "Common Voice", "VoxPopuli", "VoxLingua107"),
    ),
    "wav2vec2-base-960h": Entry(
        "facebook/wav2vec2-base-960h", "wav2vec2", 12, 768, "Apache-2.0",
        95 * _MILLION, 1, 960, "contrastive, then CTC", ("LibriSpeech",),
    ),
    "xeus": Entry(
        "espnet/xeus", "xeus", 19, 1024, "CC BY-NC-SA 4.0",
        577 * _MILLION, 4057, 1_081_000, "masked prediction, denoising and dereverberation",
        ("VCTK", "MLS", "Common Voice", "VoxPopuli", "Libri-Light", "YODAS"),
    ),
    "dasheng-base": Entry(
        "mispeech/dasheng-base", "dasheng", 12, 768, None,
        86 * _MILLION, None, 272_000, "masked autoencoding", _GENERAL_AUDIO,
    ),
    "dasheng-0.6b": Entry(
        "mispeech/dasheng-0.6B", "dasheng", 32, 1280, None,
        600 * _MILLION, None, 272_000, "masked autoencoding", _GENERAL_AUDIO,
    ),
    "dasheng-1.2b": Entry(
        "mispeech/dasheng-1.2B", "dasheng", 40, 1536, None,
        1200 * _MILLION, None, 272_000, "masked autoencoding", _GENERAL_AUDIO,
    ),
    "qwen3-omni": Entry(
        "Qwen/Qwen3-Omni-30B-A3B-Instruct", "qwen3-omni", 32, 1280, None,
        650 * _MILLION, None, 20_000_000, "supervised",
    ),
}
# fmt: on


def find(name: str) -> Entry | None:
    """The entry for a short name or a hub id, in any letter case."""
    by_hub_id = {entry.hub_id.lower(): entry for entry in CATALOGUE.values()}
    return CATALOGUE.get(name.lower()) or by_hub_id.get(name.lower())
