"""Both terms of equation 9 as one differentiable op; csrc/influence/influence.h has the formulas."""

from typing import Any

import torch
from torch import Tensor

from dhgeep import _C
from dhgeep._runtime.devices import launch
from dhgeep._runtime.memory import empty
from dhgeep.ops.history import Instances


class _Influence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        block, _, _, _, sources, candidates, _, ages, _ = tensors
        inputs = (*(tensor.contiguous() for tensor in tensors), block.new_empty((*ages.shape, 2)))
        base, excitation = block.new_empty(candidates.shape), block.new_zeros(sources.shape)
        _C.influence_forward(launch(block.device), inputs, base, excitation)
        ctx.save_for_backward(*inputs)
        return base, excitation

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, base_grad: Tensor, excitation_grad: Tensor) -> tuple[Tensor | None, ...]:
        block, delta, omega, theta, sources, *_ = inputs = ctx.saved_tensors
        attention_grad = block.new_zeros((len(sources), len(omega) + len(theta)))
        grads = [empty(tensor.shape, torch.float32, block.device) for tensor in (block, delta)]
        incoming = base_grad.contiguous(), excitation_grad.contiguous()
        _C.influence_backward(launch(block.device), inputs, *incoming, attention_grad, *grads)
        return (*grads, *attention_grad.sum(0).split([len(omega), len(theta)]), *[None] * 5)


def influence(
    block: Tensor,  # [rows, dim]
    delta: Tensor,  # [rows] rates of decay
    omega: Tensor,  # [metapaths]
    theta: Tensor,  # [z]
    sources: Tensor,  # [batch] int32 rows of the block
    candidates: Tensor,  # [batch, width] int32 rows of the block, or -1
    history: Instances,  # on rows of the block
) -> tuple[Tensor, Tensor]:
    """The base term [batch, width] and the history's term [batch]."""
    return _Influence.apply(block, delta, omega, theta, sources, candidates, *history)
