"""AMR sends short frames in place of silence, which FFmpeg's decoders take for damage."""

from typing import Any

import av
import numpy as np

FRAME_SECONDS = 0.02
SILENCE_DESCRIPTOR_BYTES = 6
# The size of each type of frame that holds speech (RFC 4867, section 5.3, with its header).
SPEECH_BYTES = {
    "amr_nb": (13, 14, 16, 18, 20, 21, 27, 32),
    "amr_wb": (18, 24, 33, 37, 41, 47, 51, 59, 61),
}


def decode(packet: Any) -> list[av.AudioFrame]:
    """In a 3GP file, one packet may hold several frames."""
    decoder, data, frames = packet.stream.codec_context, bytes(packet), []
    sizes = SPEECH_BYTES[decoder.codec.canonical_name]
    while data:
        if (kind := data[0] >> 3 & 15) < len(sizes):
            size = sizes[kind]
            frames += decoder.decode(packet if size == packet.size else av.Packet(data[:size]))
        else:
            size = SILENCE_DESCRIPTOR_BYTES if kind == len(sizes) else 1
            samples = np.zeros((1, round(FRAME_SECONDS * decoder.sample_rate)), np.float32)
            frames.append(av.AudioFrame.from_ndarray(samples, "fltp", decoder.layout.name))
            frames[-1].sample_rate = decoder.sample_rate
        data = data[size:]
    return frames
