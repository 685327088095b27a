"""Opens a container with FFmpeg, and says in a user's words why one does not open."""

import io
import re
from contextlib import suppress
from typing import IO, Any

import av
from av.container import InputContainer

# The input is an open file. With no protocol allowed, a playlist can open nothing else.
CLOSED = {"protocol_whitelist": "none"}
NO_PICTURES = {"max_pixels": "1"}  # probing would decode them, whatever their size
# PyAV 18 would refuse a file whose tags are not UTF-8. Later releases read it, and have no option.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
# In MPEG's streams a track may begin anywhere, so all of the file is searched for tracks.
TO_THE_END = {"probesize": str(2**62), "analyzeduration": str(2**62), "fflags": "+nobuffer"}
SEARCHES = {"mpeg": TO_THE_END, "mpegts": TO_THE_END | {"scan_all_pmts": "1"}}
# How a file of each format starts: fixed bytes, then a pattern. Together they are long enough
# never to turn up in audio by chance.
STARTS = {
    b"RIF": rb"[FX]....WAVE",
    b"RF64": rb"....WAVE",
    b"BW64": rb"....WAVE",
    b"riff\x2e\x91\xcf\x11": b"",
    b"FORM": rb"....AIF[FC]",
    b"caff\0\x01\0\0desc": b"",
    b".snd\0\0": rb"......\0\0\0",
    b"NIST_1A\n": b"",
    b"fLaC": rb"[\0\x80]\0\0\x22",
    b"OggS\0\x02": rb"\0{8}",
    b"\x1aE\xdf\xa3": rb".{1,8}B\x86\x81",
    b"ftyp": rb"(?<=\0\0\0.ftyp)",  # a search for the zeros would stop all through a silence
    b"#!AMR": rb"(?:-WB)?\n",
    b"ID3": rb"[\2-\4]\0[\0\x10\x40\x80\xc0][\0-\x7f]{4}",
    b"FLV\x01": rb".\0\0\0\x09",
    b"0&\xb2u\x8ef\xcf\x11": b"",
    b"TTA1": rb"[\1\2]\0.\0",
    b"Creative Voice File": b"",
    b"wvpk": rb".{12}\0{4}",
}
SIGNATURES = re.compile(b"(?s)" + b"|".join(re.escape(one) + rest for one, rest in STARTS.items()))
SIGNATURE_BYTES = 32
CAUSES = {
    rb"#EXTM3U|ffconcat|\[playlist\]": "it is a playlist; give the files that it names",
    rb"....ftyp": "its index is missing or damaged, as when a recording or download is cut off",
    rb"PK\x03\x04|\x1f\x8b|7z\xbc\xaf|Rar!": "it is an archive or a document",
    rb"(?i)\s*<(!doctype|html)": "it is a web page, as a failed download leaves",
    SIGNATURES.pattern: "its header is damaged or cut short",
    rb"[\t\n\r -~]+\Z": "it is text",
}
UNKNOWN = "it is in no known format; if it is raw samples, give their encoding and rate"


def demuxer(file: Any, **options: str) -> InputContainer:
    opened: InputContainer = av.open(
        file, "r", options=NO_PICTURES, container_options=CLOSED | options, **LENIENT_TAGS
    )
    return opened


def open_whole(file: IO[bytes]) -> InputContainer:
    """With all of its tracks, or a `ValueError` with the cause."""
    file.seek(0)
    start = file.read(2 * SIGNATURE_BYTES)
    try:
        container = demuxer(_Rewound(file))
        if search := SEARCHES.get(container.format.name):
            container.close()
            container = demuxer(_Rewound(file), **search)
    except av.FFmpegError as error:
        raise ValueError(_cause_of(error, start)) from None
    return container


class _Rewound:
    """A damaged header can point anywhere, and PyAV would print the traceback of that seek."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        file.seek(0)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, OverflowError, ValueError):
            return -1


def has_signature(start: bytes) -> bool:
    return bool(SIGNATURES.match(start, 4 * (start[4:8] == b"ftyp")))


def audible_format(data: bytes) -> str | None:
    """FFmpeg's name for the format of a file that starts so, if that much holds any sound."""
    with (
        suppress(av.FFmpegError, OSError, ValueError, IndexError),
        demuxer(_Rewound(io.BytesIO(data))) as it,
    ):
        if it.streams.audio and any(packet.size for packet in it.demux(it.streams.audio)):
            return it.format.name
    return None


def _cause_of(error: av.FFmpegError, start: bytes) -> str:
    """`start` is the file's first bytes."""
    if isinstance(error, av.error.PatchWelcomeError | av.error.DecoderNotFoundError):
        return "its codec is not supported; convert it to WAV or FLAC"
    return next((cause for form, cause in CAUSES.items() if re.match(form, start)), UNKNOWN)
