"""All that a model is in PyTorch: backbones, heads, prompts, CQCC, and tracing them to ONNX."""
