"""The tables and figures of a grid study, from its kept cells."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np

from earwitness.evaluation.comparison import Difference, compare_scores
from earwitness.evaluation.measures import DEFAULT_TARGET_PRIOR, cost_note, task_metrics, title
from earwitness.evaluation.ranking import Floats, Ranking
from earwitness.studies import cell_scores, controls, figures
from earwitness.studies.grid import SUMMARY_FILE, Cell, GridStudy, shown
from earwitness.studies.page import Caution, Part, Picture, Sections, mean_and_spread
from earwitness.studies.published import OTHER_SPLITS, RECIPES, TRAINING_CORPUS, published
from earwitness.studies.results import read_result
from earwitness.tables.rendering import Grid
from earwitness.training.recipe import Recipe, load_recipe

COMPARED = {"eer": (2, 100), "min_dcf": (3, 1)}  # decimals and scale
BACK_END_AXES = ("recipe", "head.kind")
MOST_VALUES_IN_PAIRS = 8
Key = tuple[str, ...]
"""A value of each axis, as shown."""


@dataclass
class System:
    """The finished cells that differ only in their seed."""

    recipe: Recipe
    """As the spec has it."""
    pinned: Recipe
    summaries: list[dict[str, Any]] = field(default_factory=list)
    scores: dict[str, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    rows: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))

    def values(self, test: str, metric: str) -> list[float]:
        return [row[metric] for row in self.rows[test]]

    def summary(self, name: str) -> list[float]:
        return [one[name] for one in self.summaries if one[name] is not None]


class GridReport:
    def __init__(self, study: GridStudy, failures: Mapping[str, str]) -> None:
        self.study, self.spec, self.axes = study, study.spec, list(study.spec.grid)
        self.tests, self.metrics = study.data.tests, task_metrics(study.task)
        self.positive = {
            n: cell_scores.trials(study.task, c).positive for n, c in self.tests.items()
        }
        trained_on = controls.corpora([clip for clips in study.data.train for clip in clips])
        self.benchmarks = {
            name: found.pop()
            for name, clips in self.tests.items()
            if len(found := controls.corpora(clips)) == 1
            and trained_on == {TRAINING_CORPUS}
            and not name.endswith(OTHER_SPLITS)
        }
        self.systems: dict[Key, System] = {}
        self._rows = [row for cell in study.cells for row in self._read(cell, failures)]

    def rows(self) -> Iterator[dict[str, Any]]:
        return iter(self._rows)

    def _read(self, cell: Cell, failures: Mapping[str, str]) -> Iterator[dict[str, Any]]:
        key, training = tuple(map(shown, cell.values.values())), cell.training
        measured = [*self.metrics, "trials", "unscored", "dev_eer", "feature_rms"]
        blank = dict.fromkeys([*measured, "paper_eer", "paper_min_dcf", "scores", "error"])
        rows = {
            test: {**dict(zip(self.axes, key, strict=True)), "seed": cell.seed, "test": test}
            | blank
            for test in self.tests
        }
        if not training or not training.done:
            return (row | {"error": failures[cell.name]} for row in rows.values())
        system = self.systems.setdefault(key, System(cell.recipe, training.recipe))
        system.summaries.append(
            read_result(training.folder / SUMMARY_FILE, "dev_eer", "feature_rms")
        )
        for test, path in training.scores.items():
            scores, unscored = cell_scores.read_scores(path)
            ranking = Ranking.of(scores, (~self.positive[test]).astype(np.int8))
            rows[test] |= {name: metric(ranking) for name, metric in self.metrics.items()}
            rows[test] |= {"trials": len(scores), "unscored": unscored, **system.summaries[-1]}
            rows[test] |= {f"paper_{name}": v for name, v in self._paper(system, test).items()}
            rows[test]["scores"] = path.relative_to(self.study.output).as_posix()
            system.scores[test].append(scores)
            system.rows[test].append(rows[test])
        return iter(rows.values())

    def _paper(self, system: System, test: str) -> dict[str, float]:
        recipe = system.recipe
        return published(recipe.head.kind, recipe.encoder.name, self.benchmarks.get(test, ""))

    def sections(self) -> Sections:
        if not self.systems:
            return {}
        return {
            "Results": [*self._selection(), *self._curves(), *self._coverage(), *self._results()],
            "Controls": list(self._controls()),
            "Comparisons": [*self._rankings(), *self._comparisons()],
            "Data": list(self._data()),
        }

    def _along(self, axis: str) -> dict[Key, dict[str, System]]:
        """For each setting of the other axes, the system at each value of `axis`."""
        place, found = self.axes.index(axis), defaultdict[Key, dict[str, System]](dict)
        for key, system in self.systems.items():
            found[key[:place] + key[place + 1 :]][key[place]] = system
        return found

    def _others(self, axis: str) -> list[str]:
        return [name for name in self.axes if name != axis]

    def _results(self) -> Iterator[Part]:
        seeds = ", ".join(map(str, self.spec.seeds))
        for metric, style in COMPARED.items():
            dev = metric == "eer" and any(s.summary("dev_eer") for s in self.systems.values())
            rows = [
                [
                    *key,
                    str(len(system.summaries)),
                    *[mean_and_spread(system.summary("dev_eer"), *style)] * dev,
                    *(self._result(system, test, metric) for test in self.tests),
                ]
                for key, system in self.systems.items()
            ]
            notes = [f"Mean ± standard deviation over the seeds {seeds}."]
            notes += [cost_note(self.study.task, DEFAULT_TARGET_PRIOR)] * (metric == "min_dcf")
            notes += self._paper_notes(metric)
            header = [*self.axes, "seeds", *["development"] * dev, *self.tests]
            yield Grid(title(metric), header, rows, notes, len(self.axes))

    def _result(self, system: System, test: str, metric: str) -> str:
        paper, scale = self._paper(system, test).get(metric), COMPARED[metric][1]
        ours = mean_and_spread(system.values(test, metric), *COMPARED[metric])
        return ours if paper is None else f"{ours} [{paper * scale:.2f}]"

    def _paper_notes(self, metric: str) -> list[str]:
        changed, quoted = set[str](), False
        for system in self.systems.values():
            if any(metric in self._paper(system, test) for test in self.tests):
                recipe, quoted = system.recipe, True
                original = load_recipe(
                    RECIPES[recipe.head.kind], {"encoder.name": recipe.encoder.name}
                )
                changed.update(controls.differences(recipe, original))
                changed.update(["checkpoints"] * self._facts[recipe.encoder.name].stands_in)
        changed.update(f"sample.{name}" for name, size in self.spec.sample if size)
        note = 'In brackets: the figure in "Is Broader Better?", on the whole evaluation set.'
        note += f" This study departs from it in {', '.join(sorted(changed))}." * bool(changed)
        return [note] * quoted

    def _picks(self, axis: str) -> dict[Key, str]:
        """The value with the lowest mean development EER; of equals, the first."""
        return {
            context: min(systems, key=lambda value: np.mean(systems[value].summary("dev_eer")))
            for context, systems in self._along(axis).items()
            if all(system.summary("dev_eer") for system in systems.values())
        }

    def _selection(self) -> Iterator[Part]:
        if not (axis := self.spec.select):
            return
        rows = []
        for context, value in self._picks(axis).items():
            system = self._along(axis)[context][value]
            rates = [system.summary("dev_eer"), *(system.values(t, "eer") for t in self.tests)]
            rows.append([*context, value, *(mean_and_spread(one, 2, 100) for one in rates)])
        yield Grid(
            f"Picked on development data: {axis}, and its EER %",
            [*self._others(axis), axis, "development", *self.tests],
            rows,
            ["The test sets had no part in this choice."],
            len(self.axes),
        )

    def _curves(self) -> Iterator[Part]:
        """EER along each axis of numbers."""
        for axis in self.axes:
            values = [cell.values[axis] for cell in self.study.cells]
            if any(type(value) not in (int, float) for value in values) or len({*values}) < 3:
                continue
            panels = {}
            for context, systems in self._along(axis).items():
                lines = self._lines({float(value): one for value, one in systems.items()})
                dev = {float(v): _percent(s.summary("dev_eer")) for v, s in systems.items()}
                panels[", ".join(context)] = lines | (
                    {"development": dev} if all(dev.values()) else {}
                )
            picks = self._picks(axis) if axis == self.spec.select else {}
            marked = {", ".join(context): float(value) for context, value in picks.items()}
            wide = min(values) > 0 and max(values) >= 100 * min(values)
            figure = figures.lines(panels, (axis, "EER %"), logarithmic=wide, marked=marked)
            caption = f"EER against {axis}: the mean and standard deviation over seeds."
            yield Picture(axis, figure, caption + " The dotted line is the pick." * bool(marked))

    def _lines(self, systems: Mapping[float, System]) -> dict[str, figures.Line]:
        return {
            test: {x: _percent(system.values(test, "eer")) for x, system in systems.items()}
            for test in self.tests
        }

    def _coverage(self) -> Iterator[Part]:
        facts = self._facts.items()
        counts = {name: n for name, one in facts if one.entry and (n := one.entry.languages)}
        if "encoder.name" not in self.axes or not 1 < len(counts) == len({*counts.values()}):
            return
        panels = {
            ", ".join(context): self._lines({counts[n]: s for n, s in own.items() if n in counts})
            for context, own in self._along("encoder.name").items()
        }
        apart = [counts[name] for name in self.spec.references if name in counts]
        labels = "Languages in pretraining", "EER %"
        names = ", ".join(f"{count:,}: {name}" for name, count in counts.items())
        yield Picture(
            "coverage",
            figures.lines(panels, labels, logarithmic=True, apart=apart),
            f"EER against language coverage ({names})." + " Diamonds are references." * bool(apart),
        )

    @cached_property
    def _facts(self) -> dict[str, controls.Facts]:
        recipes = {system.recipe.encoder.name: system.pinned for system in self.systems.values()}
        return {name: controls.Facts.of(name, recipe) for name, recipe in recipes.items()}

    def _controls(self) -> Iterator[Part]:
        encoders, rms = list(self._facts.values()), defaultdict[str, list[float]](list)
        for system in self.systems.values():
            rms[system.recipe.encoder.name] += system.summary("feature_rms")
        spans = {n: dict.fromkeys(f"{v:.3g}" for v in (min(r), max(r))) for n, r in rms.items()}
        yield Grid(
            "Encoders",
            ["encoder", *encoders[0].shown(), "feature RMS"],
            [
                [e.name, *(v or "unknown" for v in e.shown().values()), " to ".join(spans[e.name])]
                for e in encoders
            ],
            ["Parameters are at full depth. RMS is of the raw layers that the heads read."],
            text_columns=8,
        )
        cautions = [
            *controls.encoder_confounds(encoders, self.spec.factor, self.spec.references),
            *controls.scale_confound(
                {name: float(np.mean(values)) for name, values in rms.items()},
                [system.recipe for system in self.systems.values()],
            ),
            *controls.exposures(encoders, self.tests),
            *self.study.overlaps,
        ]
        for axis in self.axes:
            for systems in self._along(axis).values():
                cautions += controls.recipe_confounds(axis, [s.recipe for s in systems.values()])
        yield from map(Caution, dict.fromkeys(cautions))

    @cached_property
    def _differences(self) -> dict[str, dict[tuple[Key, str, str, str, str], Difference]]:
        """For each axis, by the other axes' values, the two compared, the test and the metric."""
        found: dict[str, dict[tuple[Key, str, str, str, str], Difference]] = defaultdict(dict)
        for axis in self.axes:
            picks = self._picks(axis)
            for context, systems in self._along(axis).items():
                pairs = list(combinations(systems, 2))
                if len(systems) > MOST_VALUES_IN_PAIRS:
                    best = picks.get(context, next(iter(systems)))
                    pairs = [(best, value) for value in systems if value != best]
                for (a, b), test, metric in product(pairs, self.tests, COMPARED):
                    found[axis][context, a, b, test, metric] = compare_scores(
                        systems[a].scores[test],
                        systems[b].scores[test],
                        self.positive[test],
                        self.metrics[metric],
                        replicates=self.spec.replicates,
                    )
        return found

    def _comparisons(self) -> Iterator[Part]:
        for (axis, found), (metric, style) in product(self._differences.items(), COMPARED.items()):
            rows = [
                [
                    *(*context, a, b, test, _winner(one, a, b) or "neither"),
                    "{} [{}, {}]".format(
                        *(f"{v * style[1]:+.{style[0]}f}" for v in (one.difference, *one.interval))
                    ),
                    f"{one.p_value:.3f}",
                    {True: "yes", False: "no", None: "n/a"}[one.seeds_agree],
                ]
                for (context, a, b, test, own), one in found.items()
                if own == metric
            ]
            header = [*self._others(axis), "A", "B", "test set", "better"]
            yield Grid(
                f"Paired bootstrap along {axis}: {title(metric)}",
                [*header, "A - B [95 % interval]", "p", "seeds agree"],
                rows,
                [
                    f"{self.spec.replicates} class-stratified resamples of the trials, with the "
                    "models fixed. Better: the interval excludes 0 and no seed disagrees. There is "
                    "no correction for the number of comparisons."
                ],
                len(header),
            )

    def _rankings(self) -> Iterator[Part]:
        """Which comparisons come out the same under every back end."""
        back_end = next((axis for axis in BACK_END_AXES if axis in self._differences), None)
        if not back_end:
            return
        count = len({key[self.axes.index(back_end)] for key in self.systems})
        for axis, metric in product(self._others(back_end), COMPARED):
            others = self._others(axis)
            place = others.index(back_end)
            winners: dict[Key, dict[str, dict[str, str | None]]] = defaultdict(dict)
            for (context, a, b, test, own), one in self._differences.get(axis, {}).items():
                if own == metric:
                    row = (*context[:place], *context[place + 1 :], a, b)
                    winners[row].setdefault(test, {})[context[place]] = _winner(one, a, b)
            rows = [
                [*row, *(ranking(by_test[test], count) for test in self.tests)]
                for row, by_test in winners.items()
            ]
            header = [*others[:place], *others[place + 1 :], "A", "B", *self.tests]
            if rows:
                name = f"Rankings of {axis} by {title(metric)}, under every back end"
                yield Grid(name, header, rows, text_columns=len(header))

    def _data(self) -> Iterator[Part]:
        data = self.study.data
        lists = {"training": [clip for clips in data.train for clip in clips]}
        lists |= {"development" + " (held out of training)" * (not self.spec.dev): list(data.dev)}
        rows = [[name, f"{len(clips):,}", "", "", ""] for name, clips in lists.items() if clips]
        for test, positive in self.positive.items():
            unscored = max(max(system.values(test, "unscored")) for system in self.systems.values())
            counts = len(self.tests[test]), positive.sum(), (~positive).sum(), unscored
            rows.append([test, *(f"{count:,}" for count in counts)])
        kinds = (
            ["bonafide", "spoof"] if self.study.task == "detection" else ["target", "non-target"]
        )
        note = (
            "A trial with too little speech counts with a score of 0, which favours neither class."
        )
        yield Grid("Lists", ["list", "clips", *kinds, "unscored"], rows, [note])
        settings = [[key, shown(value)] for key, value in self.spec.set.items()]
        settings += [["recipe", self.spec.recipe]] if self.spec.recipe else []
        if settings:
            yield Grid("Set in every cell", ["key", "value"], settings, text_columns=2)


def ranking(winners: Mapping[str, str | None], back_ends: int) -> str:
    """From the clear winner, if any, under each back end."""
    clear = {back_end: winner for back_end, winner in winners.items() if winner}
    if not clear:
        return "no clear difference"
    if len({*clear.values()}) > 1:
        return "reverses"
    winner = next(iter(clear.values()))
    return (
        f"holds: {winner}" if len(clear) == back_ends else f"{winner}, only with {', '.join(clear)}"
    )


def _winner(difference: Difference, a: str, b: str) -> str | None:
    return {"A": a, "B": b}.get(difference.better or "")


def _percent(rates: Sequence[float]) -> list[float]:
    return [100 * rate for rate in rates]
