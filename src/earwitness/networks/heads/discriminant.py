"""Linear discriminant analysis with shrinkage."""

import torch
from torch import Tensor, nn

DISCRIMINANT_WINDOWS = 30_000


def discriminate(linear: nn.Module, inputs: Tensor, classes: Tensor, shrinkage: float) -> None:
    """Set a linear map to the `discriminants`."""
    weight, bias = linear.parameters()
    rows = discriminants(inputs, classes, len(weight), shrinkage)
    weight.zero_()[: len(rows)] = rows
    bias.zero_()


def discriminants(inputs: Tensor, classes: Tensor, count: int, shrinkage: float) -> Tensor:
    """Up to `count` rows that map centred `inputs` [n, size] to where the classes differ most.

    Variation within a class comes out white, after `shrinkage` is added to its variances.
    """
    _, numbers, sizes = classes.unique(return_inverse=True, return_counts=True)
    sums = inputs.new_zeros(len(sizes), inputs.shape[1]).index_add_(0, numbers, inputs)
    means = sums / sizes[:, None]
    residuals = means[numbers].sub_(inputs)
    within = (residuals.T @ residuals).div_(len(inputs))
    within.diagonal().add_(shrinkage)
    root = torch.linalg.cholesky(within)
    between = torch.linalg.solve_triangular(root, (means * sizes[:, None].sqrt()).T, upper=False)
    directions = torch.linalg.svd(between, full_matrices=False).U[:, : min(count, len(sizes) - 1)]
    rows: Tensor = torch.linalg.solve_triangular(root.T, directions, upper=True).T
    return rows
