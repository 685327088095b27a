"""The figures of "Is Broader Better? A Controlled Study of Multilingual Coverage and Pretraining
Objective in Frozen SSL Encoders for Speech Deepfake Detection", tables 1 and 2."""

from earwitness.pretrained.catalogue import find

TRAINING_CORPUS = "asvspoof2019-la"
BENCHMARKS = ("asvspoof2019-la", "asvspoof2021-la", "asvspoof2021-df", "in-the-wild", "asvspoof5")
OTHER_SPLITS = ("train", "dev", "development", "progress", "hidden")  # as list names end
RECIPES = {"mhfa": "frozen-mhfa", "aasist": "frozen-aasist"}

# The EER in percent on each benchmark, then the minDCF on ASVspoof 5. Means of three seeds.
_FIGURES = {
    ("mhfa", "wav2vec2-lv60"): (3.52, 27.15, 18.13, 46.77, 41.88, 0.94),
    ("mhfa", "xlsr-53"): (3.67, 30.32, 22.90, 38.97, 25.40, 0.65),
    ("mhfa", "xls-r-300m"): (1.41, 8.50, 8.34, 18.30, 21.18, 0.56),
    ("mhfa", "mms-300m"): (1.43, 11.19, 8.48, 22.71, 24.36, 0.65),
    ("mhfa", "hubert-large"): (1.09, 13.88, 10.96, 26.54, 38.40, 1.00),
    ("mhfa", "wavlm-large"): (0.92, 11.75, 12.69, 46.03, 43.96, 1.00),
    ("mhfa", "xeus"): (0.66, 9.04, 13.83, 30.30, 33.96, 0.97),
    ("aasist", "wav2vec2-lv60"): (2.61, 23.57, 18.73, 48.40, 38.11, 0.93),
    ("aasist", "xlsr-53"): (6.00, 29.27, 19.83, 39.61, 33.58, 0.93),
    ("aasist", "xls-r-300m"): (1.75, 11.28, 9.25, 19.17, 17.08, 0.49),
    ("aasist", "mms-300m"): (2.30, 9.32, 7.76, 23.75, 20.97, 0.60),
    ("aasist", "hubert-large"): (3.02, 20.56, 10.87, 33.11, 35.96, 0.92),
    ("aasist", "wavlm-large"): (1.51, 21.82, 17.95, 52.30, 40.94, 0.89),
    ("aasist", "xeus"): (2.95, 21.87, 24.11, 40.72, 35.05, 0.87),
}


def published(head: str, encoder: str, benchmark: str) -> dict[str, float]:
    """`eer`, as a fraction, and `min_dcf`, where the paper gives them."""
    for (kind, name), figures in _FIGURES.items():
        if kind == head and find(name) == find(encoder) and benchmark in BENCHMARKS:
            cost = {"min_dcf": figures[-1]} if benchmark == "asvspoof5" else {}
            return {"eer": round(figures[BENCHMARKS.index(benchmark)] / 100, 4), **cost}
    return {}
