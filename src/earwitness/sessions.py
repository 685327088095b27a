"""The one way that an ONNX graph is opened."""

from pathlib import Path
from typing import Any

import onnxruntime


def open_session(graph: Path | bytes) -> Any:
    """For one core at a time: each thread runs windows of its own."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # Only a CPU on which products of signed and unsigned bytes saturate heeds this.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
