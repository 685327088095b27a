"""The columns of the official files that have no header.

A layout is recognised by what its columns hold, one letter each: `d` detection labels (bonafide
or spoof), `v` verification labels (some target or nontarget), `b` only ones and zeros, `n` other
numbers, `t` any other text.
"""

import re
from collections import Counter
from collections.abc import Mapping

from earwitness.errors import TableError
from earwitness.tables import vocabulary
from earwitness.tables.table import NUMBER, Table, Texts, keyword

ROWS_SAMPLED = 500

ASVSPOOF_2019 = "speaker id _ attack label"
ASVSPOOF_2021_LA = "speaker id codec transmission attack label trim subset"
ASVSPOOF_2021_DF = (
    "speaker id codec source attack label trim subset vocoder task team gender_pair language"
)
ASVSPOOF_2021_PA = (
    "speaker id asv_room asv_mic asv_distance attack_room attack_mic attack_device "
    "attack_distance label trim subset"
)
ASVSPOOF_5 = "speaker id gender codec codec_quality codec_seed attack_tag attack label _"

TRIAL_LISTS = {
    "[bv][tnb][tn]": "label known questioned",  # VoxCeleb
    "..[bv]": "known questioned label",  # Kaldi
    "[bd]..": "label known questioned",
    "..d": "known questioned label",
    "[tn][tn]": "known questioned",
}
KEYS = {
    ".[db]": "id label",
    "[db].": "label id",
    "[bv]..": "label known questioned",
    "..[bv]": "known questioned label",
    "...v": "speaker id attack label",  # ASVspoof 2019, speaker verification
    "....d": ASVSPOOF_2019,
    "....v": "speaker id gender attack label",  # ASVspoof 5, track 2
    ".....[dv]..": ASVSPOOF_2021_LA,
    ".....d.......": ASVSPOOF_2021_DF,
    ".........[dv]..": ASVSPOOF_2021_PA,
    "........d.": ASVSPOOF_5,
}
SCORES = {
    "[dvb]n": "label score",
    ".[nb]": "id score",  # ASVspoof 2021
    ".v[nb]": "attack label score",  # ASVspoof 2019, speaker verification
    ".d[nb]": "id label score",
    "..[nb]": "known questioned score",
    "n..": "score known questioned",  # VoxCeleb trainer
    "..d[nb]": "id attack label score",  # ASVspoof 2019
    "..[vb]n": "known questioned label score",
    "[vb]..n": "label known questioned score",
    "..n[dvb]": "speaker id score label",
    "...[dv][nb]": "speaker id attack label score",
}


def with_names(table: Table, layouts: Mapping[str, str], expected: str) -> Table:
    """Name the columns of a table that has no header, by the first of `layouts` that fits."""
    if table.has_header:
        return table
    kinds = "".join(map(_kind, table.columns.values()))
    for pattern, names in layouts.items():
        if re.fullmatch(pattern, kinds):
            # The DF key was first released with as many columns as the LA key has.
            is_df = names == ASVSPOOF_2021_LA and table.columns["2"][0].as_py().startswith("DF_")
            return table.named((ASVSPOOF_2021_DF if is_df else names).split()[: len(kinds)])
    first = " ".join(texts[0].as_py() for texts in table.columns.values())
    raise TableError(f"{table.path}: line {table.lines[0]} ({first[:120]!r}) is not {expected}")


def _kind(texts: Texts) -> str:
    """Judged by most of the cells, so that a mistyped one is later refused by its line."""
    sample = texts[:: len(texts) // ROWS_SAMPLED + 1].to_pylist()
    kinds = Counter(map(_cell_kind, sample))
    if kinds["v"] and kinds["v"] + kinds["d"] > len(sample) / 2:
        return "v"
    if kinds["b"] and kinds["n"] >= max(kinds["b"] / 4, 1):
        return "n"
    return kinds.most_common(1)[0][0]


def _cell_kind(cell: str) -> str:
    word = keyword(cell)
    if word in vocabulary.TARGET_WORDS + vocabulary.NONTARGET_WORDS:
        return "v"
    if word in vocabulary.BONAFIDE_WORDS + vocabulary.SPOOF_WORDS:
        return "d"
    if word in vocabulary.ONE_WORDS + vocabulary.ZERO_WORDS:
        return "b"
    return "n" if re.match(NUMBER, cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")) else "t"
