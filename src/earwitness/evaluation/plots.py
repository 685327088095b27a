"""Figures of one system's scores: its DET curve, distributions and calibration."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import NormalDist

import numpy as np
from matplotlib.figure import Figure

from earwitness.evaluation.ranking import Classes, Floats, Ranking
from earwitness.files import write_figure
from earwitness.tables.text import figure_text

DET_PERCENTS = (0.01, 0.1, 1, 5, 20, 50, 80)
POINTS_DRAWN = 2000
PRIOR_LOG_ODDS = np.linspace(-7, 7, 141)
SIZE_INCHES, DOTS_AN_INCH = (5, 4.2), 150

_probit = np.vectorize(NormalDist().inv_cdf)


def det_figure(systems: Mapping[str, Ranking]) -> Figure:
    """Miss against false-accept rate on normal-deviate axes, one line a system."""
    figure = Figure(SIZE_INCHES, layout="constrained")
    axes = figure.subplots()
    for name, ranking in systems.items():
        miss, false_accept = _probit(np.clip(_thinned_errors(ranking), 1e-9, 1 - 1e-9))
        axes.plot(false_accept, miss, label=figure_text(name))
    ticks, labels = _probit(np.array(DET_PERCENTS) / 100), [f"{p:g}" for p in DET_PERCENTS]
    limits = ticks[0], ticks[-1]
    axes.plot(limits, limits, color="grey", linestyle=":", linewidth=1)
    axes.set_xticks(ticks, labels)
    axes.set_yticks(ticks, labels)
    axes.set(xlim=limits, ylim=limits, xlabel="False accepts (%)", ylabel="Misses (%)")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def distribution_figure(scores: Floats, classes: Classes, names: Sequence[str]) -> Figure:
    figure = Figure(SIZE_INCHES, layout="constrained")
    axes = figure.subplots()
    edges = np.histogram_bin_edges(scores, int(np.clip(np.sqrt(len(scores)), 10, 100)))
    for code, name in enumerate(names):
        density, _ = np.histogram(scores[classes == code], edges, density=True)
        axes.stairs(density, edges, fill=True, alpha=0.5, label=name)
    axes.set(xlabel="Score", ylabel="Density")
    axes.legend()
    return figure


def calibration_figure(ranking: Ranking) -> Figure:
    """The normalised Bayes error-rate plot (Brümmer and de Villiers, "The BOSARIS Toolkit").

    The gap between its two lines is what recalibrating would gain at each prior.
    """
    prior = 1 / (1 + np.exp(-PRIOR_LOG_ODDS))
    weights = np.array([prior, 1 - prior]) / np.minimum(prior, 1 - prior)  # [2, priors]
    actual = ranking.errors[:, np.searchsorted(ranking.lowest, -PRIOR_LOG_ODDS)]
    best = (weights.T @ np.c_[_thinned_errors(ranking), actual]).min(axis=1)
    figure = Figure(SIZE_INCHES, layout="constrained")
    axes = figure.subplots()
    axes.plot(PRIOR_LOG_ODDS, (weights * actual).sum(axis=0), label="scores as they are")
    axes.plot(PRIOR_LOG_ODDS, best, linestyle="--", label="best threshold")
    axes.axhline(1, color="grey", linestyle=":", linewidth=1, label="prior alone")
    axes.set(ylim=(0, 1.3), xlabel="Prior log odds of the positive class", ylabel="Normalised DCF")
    axes.legend()
    return figure


def write_plots(
    folder: Path, scores: Floats, classes: Classes, names: Sequence[str], suffix: str = "png"
) -> list[Path]:
    ranking = Ranking.of(scores, np.minimum(classes, 1))
    figures = (
        det_figure({f"{names[0]} against the rest": ranking}),
        distribution_figure(scores, classes, names),
        calibration_figure(ranking),
    )
    for path, figure in zip(paths := plot_paths(folder, suffix), figures, strict=True):
        write_figure(path, figure, DOTS_AN_INCH)
    return paths


def plot_paths(folder: Path, suffix: str) -> list[Path]:
    return [folder / f"{name}.{suffix}" for name in ("det", "scores", "calibration")]


def _thinned_errors(ranking: Ranking) -> Floats:
    """[2, points] error rates, kept dense where either rate is small."""
    errors = ranking.untied().errors
    levels = np.geomspace(1e-6, 1, POINTS_DRAWN // 2)
    cuts = np.r_[
        0, np.searchsorted(errors[0], levels) - 1, np.searchsorted(-errors[1], -levels), -1
    ]
    return errors[:, np.unique(cuts % errors.shape[1])]
