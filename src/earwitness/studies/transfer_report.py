"""The tables and figures of a transfer study, from its kept cells."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations, product
from typing import Any

import numpy as np

from earwitness.evaluation.ranking import Floats
from earwitness.studies import cltm, figures
from earwitness.studies.page import Caution, Part, Picture, Sections, mean_and_spread
from earwitness.studies.results import read_result, reading
from earwitness.studies.transfer import (
    RESULT_FILE,
    SCORES_FILE,
    Mix,
    TransferStudy,
    across,
    all_within,
    within,
)
from earwitness.tables import write_csv
from earwitness.tables.rendering import Grid
from earwitness.tables.vocabulary import NONTARGET, TARGET

MEASURES = ("eer", "min_dcf", "auc", "trials", "unscored")
FEW_SPEAKERS = 20
LEVEL_GAIN = 0.01
MOST_PAIRS_DRAWN = 6
DIAGNOSTICS = {
    "rfd1": "RFD1: distance from the all-ones matrix",
    "asym_rel": "Relative asymmetry",
    "cos_rows": "Mean cosine between rows",
    "prop_positive": "Share of transfers above 0",
    "prop_negative": "Share of transfers below 0",
    "prop_above_1": "Share of transfers above 1",
    "reciprocity": "Share of pairs that are positive both ways",
    "intra_family": "Share of positive transfer within a family",
    "spectral_radius": "Spectral radius",
    "condition_number": "Condition number",
    "components": "Components for 80 % of the rows' variance",
    "entropy": "Entropy of the positive transfers, nats",
    "gini": "Gini coefficient of the positive transfers",
}


class TransferReport:
    def __init__(self, study: TransferStudy, failures: Mapping[str, str]) -> None:
        self.study, self.failures, self.languages = study, failures, study.spec.languages
        self.results = {
            (cell.mix, cell.draw, cell.recipe.seed): read_result(
                cell.folder / RESULT_FILE, "sets", "shifts"
            )
            for cell in study.cells
            if cell.done
        }
        # Every mean is over the same runs, so one with a failed cell is left out whole.
        broken = {(cell.draw, cell.recipe.seed) for cell in study.cells if not cell.done}
        runs = product(range(1, study.spec.draws + 1), study.spec.seeds)
        self.runs = [run for run in runs if run not in broken]
        self.first = study.mix(self.languages[0])

    def rows(self) -> Iterator[dict[str, Any]]:
        for cell in self.study.cells:
            found = self.results.get((cell.mix, cell.draw, cell.recipe.seed))
            scores = (cell.folder / SCORES_FILE).relative_to(self.study.output).as_posix()
            for name in cell.sets:
                yield {
                    "train": cell.data_name,
                    "clips": len(cell.clips),
                    "draw": cell.draw,
                    "seed": cell.recipe.seed,
                    "test": name,
                    **(found["sets"][name] if found else dict.fromkeys(MEASURES)),
                    "scores": scores if found else None,
                    "error": self.failures.get(cell.name),
                }

    def sections(self) -> Sections:
        """Also writes the design, the trials and the matrix as CSV."""
        self._write_design()
        if not self.runs:
            return {"Design": [*self._design(), Caution("No run has all its cells.")]}
        return {
            "Transfer matrix": list(self._matrix()),
            "Learning curves": list(self._curves()),
            "The same speakers in two languages": [*self._same_speaker(), *self._mismatch()],
            "Embedding shift": list(self._shift()),
            "Design": list(self._design()),
        }

    def _values(self, mix: Mix, trials: str, measure: str = "auc") -> Floats:
        """One for each run; NaN if the cell has no such trials."""
        found = (self.results[mix, *run]["sets"].get(trials, {}).get(measure) for run in self.runs)
        return np.array(list(found), np.float64)

    def _transfer(self, trials: Mapping[str, str]) -> cltm.Transfer:
        """Among the languages of `trials`, each tested on the set named there."""
        mix = self.study.mix
        baseline = [self._values(mix(target), name) for target, name in trials.items()]
        added = [
            [self._values(mix(t, donor), name) for donor in trials] for t, name in trials.items()
        ]
        draws = [draw for draw, _ in self.runs]
        return cltm.transfer(np.transpose(baseline), np.transpose(added, (2, 0, 1)), draws)

    def _standard(self, *languages: str) -> dict[str, str]:
        return {name: self.study.population.standard[name].name for name in languages}

    def _matrix(self) -> Iterator[Part]:
        languages, standard = self.languages, self._standard(*self.languages)
        found = self._transfer(standard)
        names = [name + " *" * bool(f) for name, f in zip(languages, found.doubtful, strict=True)]
        write_csv(
            self.study.output / "matrix.csv",
            ["target", "donor", "transfer", "standard_error", "doubtful"],
            (
                [languages[i], languages[j], *map(_finite, (value, found.errors[i, j])), flag]
                for (i, j), value in np.ndenumerate(found.matrix)
                for flag in [bool(found.doubtful[i])]
            ),
        )
        if doubtful := [name for name, f in zip(languages, found.doubtful, strict=True) if f]:
            yield Caution(
                f"* More data in the same language did not clearly help {', '.join(doubtful)}: the "
                f"self-gain is not {cltm.CLEAR_ERRORS} standard errors above 0. Such a row is "
                "divided by noise, so neither its values nor the diagnostics can be read."
            )
        draws = len({draw for draw, _ in self.runs})
        labels = "Target language", "Donor language", "Gain, relative to the target's own"
        yield Picture(
            "transfer-matrix",
            figures.heat_map(
                found.matrix,
                (names, languages),
                labels,
                errors=found.errors,
                blank_rows=found.doubtful.tolist(),
            ),
            "1: the donor's data help as much as the target's own. Below 0: they harm. "
            "Flagged rows are grey.",
        )
        yield Grid(
            f"Cross-Lingual Transfer Matrix, ± standard error over {draws} draws of data",
            ["target \\ donor", *languages],
            [
                [name, *map(_with_error, row, errors)]
                for name, row, errors in zip(names, found.matrix, found.errors, strict=True)
            ],
            ["* The self-gain is not clearly positive."] * bool(doubtful),
        )
        positive, mix = cltm.positive_part(found.matrix), self.study.mix
        yield Grid(
            "Each language",
            ["language", "AUC at N", "AUC at 2N", "self-gain ± SE", "received", "donated"],
            [
                [
                    names[n],
                    *(
                        mean_and_spread(self._values(mix(name, donor), standard[name]), 3)
                        for donor in (None, name)
                    ),
                    _with_error(found.self_gain[n], found.self_gain_errors[n], 4),
                    *map(_with_error, (positive[n].sum(), positive[:, n].sum())),
                ]
                for n, name in enumerate(languages)
            ],
            ["Received and donated are the sums of the positive transfers in its row and column."],
        )
        families = [self.study.spec.families.get(name, "") for name in languages]
        values = cltm.diagnostics(found.matrix, families)
        rows = [
            [title, _with_error(values[key], decimals=3 * (key != "components"))]
            for key, title in DIAGNOSTICS.items()
        ]
        yield Grid("Diagnostics", ["diagnostic", "value"], rows)

    def _curves(self) -> Iterator[Part]:
        design, sizes = self.study.spec.design, self.study.sizes
        curves = {
            name: {size * design.clips: self._values(((name, size),), trials) for size in sizes}
            for name, trials in self._standard(*self.languages).items()
        }
        drawn = {
            name: {float(n): list(runs) for n, runs in own.items()} for name, own in curves.items()
        }
        yield Picture(
            "learning-curves",
            figures.lines({"": drawn}, ("Training clips", "AUC"), logarithmic=True),
            "Trained and tested in one language: the mean and standard deviation over runs.",
        )
        last = [size * design.clips for size in sizes[-2:]]
        gains = {name: own[last[1]].mean() - own[last[0]].mean() for name, own in curves.items()}
        if rising := [name for name, gain in gains.items() if gain > LEVEL_GAIN]:
            yield Caution(
                f"The curves of {', '.join(rising)} have not levelled off: AUC still rises by over "
                f"{LEVEL_GAIN} from {last[0]} to {last[1]} clips. Add sizes to design.curve."
            )
        indices = {
            n: [cltm.interval_index(own[n], own[2 * n]) for own in curves.values()]
            for n in (size * design.clips for size in sizes if 2 * size in sizes)
        }
        medians, used = np.median(list(indices.values()), axis=1), design.speakers * design.clips
        best = cltm.dynamic_interval(list(indices), medians)
        verdict = f"The curves suggest N = {best}." if best else "No measured N qualifies."
        yield Grid(
            "Dynamic interval: how clearly AUC rises from N to 2N clips",
            ["N", *self.languages, "median"],
            [
                [str(n), *map(_with_error, [*own, median])]
                for (n, own), median in zip(indices.items(), medians, strict=True)
            ],
            [f"N qualifies at a median of 1 or more. {verdict} The matrix uses N = {used}."],
        )

    def _same_speaker(self) -> Iterator[Part]:
        rows, sets = [], self.study.data.sets
        for pair in combinations(self.languages, 2):
            bilingual = {name: within(pair, name) for name in pair}
            if all(name in sets for name in bilingual.values()):
                for kind, trials in ("standard", self._standard(*pair)), ("bilingual", bilingual):
                    found = self._transfer(trials)
                    values = cltm.diagnostics(found.matrix)
                    cells = [
                        _with_error(found.matrix[n, 1 - n], found.errors[n, 1 - n])
                        + " *" * bool(found.doubtful[n])
                        for n in (0, 1)
                    ]
                    cells += [_with_error(values[key], decimals=3) for key in ("rfd1", "asym_rel")]
                    rows.append([*pair, kind, *cells])
        if not rows:
            yield (
                "No two of the study's languages share enough speakers for a same-speaker matrix: "
                "that takes two of one gender, with two clips in each language."
            )
            return
        yield Grid(
            "Standard against same-speaker evaluation",
            ["A", "B", "test speakers", "A from B", "B from A", "RFD1", "asymmetry"],
            rows,
            ["The models are the same in both rows. * The self-gain is not clearly positive."],
            text_columns=3,
        )

    def _mismatch(self) -> Iterator[Part]:
        data = self.study.data
        pairs = [pair for pair in data.bilinguals if across(pair) in data.sets]
        if not (languages := list(dict.fromkeys(name for pair in pairs for name in pair))):
            return
        trials = {(name, name): all_within(name) for name in languages}
        trials |= {both: across(pair) for pair in pairs for both in (pair, pair[::-1])}
        rates = 100 * np.array(
            [
                [self._values(self.first, trials.get((a, b), ""), "eer") for b in languages]
                for a in languages
            ]
        )
        note = f"Bilingual speakers, with the baseline models of {self.languages[0]}."
        labels = "Enrolment language", "Test language", "EER %"
        picture = figures.heat_map(rates.mean(2), (languages, languages), labels, signed=False)
        yield Picture("language-mismatch", picture, note)
        yield Grid(
            "EER % by enrolment and test language",
            ["enrolment \\ test", *languages],
            [
                [name, *(mean_and_spread(runs, 1) for runs in row)]
                for name, row in zip(languages, rates, strict=True)
            ],
            [note, "A cosine is symmetric, and so is this table. Its cells differ in speakers."],
        )
        yield Grid(
            "EER % of the same speakers, within and across their two languages",
            ["A", "B", "speakers", "within A", "within B", "across", "trials across"],
            [
                [
                    *pair,
                    str(len(data.bilinguals[pair][0])),
                    *(
                        mean_and_spread(self._values(self.first, name, "eer"), 1, 100)
                        for name in (within(pair, pair[0]), within(pair, pair[1]), across(pair))
                    ),
                    str(len(data.sets[across(pair)].pairs)),
                ]
                for pair in pairs
            ],
            text_columns=2,
        )

    def _shift(self) -> Iterator[Part]:
        found = defaultdict(list)
        for run in self.runs:
            for one in self.results[self.first, *run]["shifts"]:
                found[tuple(one["languages"])].append(one)
        if not found:
            yield "Nobody has enough clips in two languages."
            return
        pairs = sorted(found, key=lambda pair: -found[pair][0]["speakers"])
        if (most := found[pairs[0]][0]["speakers"]) < FEW_SPEAKERS:
            yield Caution(
                f"No two languages share more than {most} speakers. With so few, a change of "
                "language cannot be told from a change of microphone, room or day."
            )
        cell = next(
            cell
            for cell in self.study.cells
            if cell.shifts and (cell.draw, cell.recipe.seed) == self.runs[0]
        )
        drawn = [pair for pair in pairs if found[pair][0]["speakers"] >= min(most, 2)]
        with reading(path := cell.folder / SCORES_FILE), np.load(path) as stored:
            ends = {(a, b): stored[f"{a}/{b} centroids"] for a, b in drawn[:MOST_PAIRS_DRAWN]}
        caption = "Each line is one speaker's shift in the first run; the arrow is their mean."
        yield Picture("embedding-shift", figures.shift_arrows(ends), caption)
        keys = "magnitude", "floor", "consistency"
        yield Grid(
            f"Embedding shift, with the baseline models of {self.languages[0]}",
            ["from", "to", "speakers", "magnitude", "noise floor", "consistency"],
            [
                [
                    *pair,
                    str(found[pair][0]["speakers"]),
                    *(mean_and_spread([one[key] for one in found[pair]], 3) for key in keys),
                ]
                for pair in pairs
            ],
            [
                "Magnitude: the mean distance between a speaker's two centroids. Noise floor: what "
                "so few clips give with no effect of language. Consistency: the mean cosine "
                "between two speakers' shifts."
            ],
            text_columns=2,
        )

    def _design(self) -> Iterator[Part]:
        spec, recipe, sets = self.study.spec, self.study.recipe, self.study.data.sets
        yield (
            f"{recipe.encoder.name}, depth {recipe.encoder.depth}, in {recipe.encoder.precision}. "
            f"A set has {spec.design.speakers} speakers with {spec.design.clips} clips each. "
            f"Its {spec.draws} draws of data, once for each seed, make {len(self.study.cells)} "
            f"trainings; {len(self.runs)} runs are complete. Test speakers are the same in every "
            "run, so no error here allows for the luck of which speakers those are."
        )
        unscored = {
            name: measures["unscored"]
            for result in self.results.values()
            for name, measures in result["sets"].items()
        }
        rows = [
            [
                name,
                str(len({one.clips[index].speaker for index in np.unique(one.pairs)})),
                *map(str, (one.target.sum(), (~one.target).sum(), unscored.get(name, "n/a"))),
            ]
            for name, one in sets.items()
        ]
        note = "A trial with a clip too short to embed is left out of every measure."
        yield Grid(
            "Trials", ["set", "speakers", "targets", "non-targets", "left out"], rows, [note]
        )

    def _write_design(self) -> None:
        study = self.study
        write_csv(
            study.output / "design.csv",
            ["draw", "language", "rank", "speaker", "id"],
            (
                [draw, language, rank, clip.speaker, clip.id]
                for (language, draw), speakers in study.drawn.items()
                for rank, own in enumerate(speakers, 1)
                for clip in own
            ),
        )
        write_csv(
            study.output / "trials.csv",
            ["test", "known", "questioned", "label"],
            (
                [name, one.clips[a].id, one.clips[b].id, TARGET if target else NONTARGET]
                for name, one in study.data.sets.items()
                for (a, b), target in zip(one.pairs.tolist(), one.target, strict=True)
            ),
        )


def _finite(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None


def _with_error(value: float, error: float = np.nan, decimals: int = 2) -> str:
    if np.isnan(value):
        return "n/a"
    return f"{value:.{decimals}f}" + (f" ± {error:.{decimals}f}" if error > 0 else "")
