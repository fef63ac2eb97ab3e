"""A `Projector` as differentiable functions of PyTorch's tensors, which stay on their GPU."""

from typing import Any

import torch

from ._native import Array
from ._projector import Projector

__all__ = ["backproject", "project"]


class _Linear(torch.autograd.Function):  # type: ignore[misc]
    """Either half of the pair. Its gradient is the other, and so can be differentiated again."""

    @staticmethod
    def forward(ctx: Any, values: Any, projector: Projector, is_adjoint: bool) -> Any:
        ctx.projector, ctx.is_adjoint = projector, is_adjoint
        given = values.detach() if values.is_complex() else values.detach().float()
        run = projector.adjoint if is_adjoint else projector.forward
        result = run(given if given.is_cuda else given.cpu().numpy())
        tensor = (
            torch.from_dlpack(result) if isinstance(result, Array) else torch.from_numpy(result)
        )
        return tensor.to(values.device, values.dtype if values.is_floating_point() else None)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        return _Linear.apply(gradient, ctx.projector, not ctx.is_adjoint), None, None


def project(volume: torch.Tensor, projector: Projector) -> torch.Tensor:
    """`projector.forward` of a volume, computed in single precision."""
    return _Linear.apply(volume, projector, False)


def backproject(scan: torch.Tensor, projector: Projector) -> torch.Tensor:
    """`projector.adjoint` of a scan, computed in single precision."""
    return _Linear.apply(scan, projector, True)
