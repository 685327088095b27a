"""Encoder passes in ONNX Runtime, without PyTorch: graphs, their weights, and batching."""
