"""The stored format of a model, and the formulas from its outputs to scores."""
