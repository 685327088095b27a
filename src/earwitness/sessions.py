"""The one way that an ONNX graph is opened."""

from pathlib import Path
from typing import Any

import onnxruntime


def open_session(graph: Path | bytes, *, guarded: bool = False) -> Any:
    """For one core at a time: each thread runs windows of its own.

    If `guarded`, 8-bit weights take a kernel that is half as fast and cannot saturate.
    """
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.x64quantprecision", str(int(guarded)))
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
