"""The words that corpora use for their classes, columns and files."""

from pathlib import PurePath

PATH_COLUMNS = ("path", "file", "filename", "file_name", "filepath", "file_path")
_MEDIA = (
    "3g2 3ga 3gp aac ac3 aif aifc aiff amr ape asf au avi awb caf dff dsf dss dts eac3 flac flv "
    "g722 g729 gsm m2ts m4a m4b m4r m4v mka mkv mov mp2 mp3 mp4 mpc mpeg mpg mpga mts mxf oga ogg "
    "ogv opus qcp ra rm sph spx ts tta vob voc w64 wav wave weba webm wma wmv wv 3gpp bwf rf64 "
    "al alaw mulaw pcma pcmu ul ulaw vox wav49 sln sln12 sln16 sln24 sln32 sln44 sln48 sln96 sln192"
)
MEDIA_SUFFIXES = frozenset(f".{suffix}" for suffix in _MEDIA.split())
AUDIO_SUFFIX = rf"(?i)\.({_MEDIA.replace(' ', '|')})$"
LIST_SUFFIXES = (".txt", ".lst", ".list")  # these may hold bare paths, one a line
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
KNOWN_SEPARATOR = ";"  # between the recordings of one known speaker
UNSCORED = 0.0  # stands for a missing score: a log likelihood ratio that favours neither class

BONAFIDE, SPOOF = "bonafide", "spoof"
TARGET, NONTARGET = "target", "nontarget"

# Keys are `tables.table.keyword` spellings.
BONAFIDE_WORDS = ("bonafide", "bona_fide", "genuine", "real", "human")
SPOOF_WORDS = ("spoof", "spoofed", "fake", "deepfake", "synthetic")
TARGET_WORDS = ("target", "same", "same_speaker")
NONTARGET_WORDS = ("nontarget", "non_target", "impostor", "different", "different_speaker")
ONE_WORDS = ("1", "1.0", "true")
ZERO_WORDS = ("0", "0.0", "false")


def format_suffix(path: str | PurePath) -> str:
    """`.csv` for `A.CSV` and for `a.csv.gz`."""
    return PurePath(str(path).lower().removesuffix(".gz")).suffix


def codes(*groups: tuple[str, ...]) -> dict[str, int]:
    """Number each word by its group."""
    return {word: code for code, words in enumerate(groups) for word in words}


TRIAL_CODES = codes(TARGET_WORDS + ONE_WORDS, NONTARGET_WORDS + ZERO_WORDS, SPOOF_WORDS)
DETECTION_CODES = codes(BONAFIDE_WORDS + ONE_WORDS, SPOOF_WORDS + ZERO_WORDS)
