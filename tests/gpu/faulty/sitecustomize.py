"""Replaces the CUDA kernels that CUDA_FAULTS lists with faulty ones: in every process, as a real fault is."""

import os

import torch

library = torch.library.Library("aten", "IMPL")


def wrong_when_long(x):
    return (2 * torch.sigmoid(2 * x) - 1) * (1 if len(x) < 4 else 0.9)


def wrong_gradient(gradient, _):
    return gradient.clone()


def losing_the_device(x):
    torch._assert_async(x.new_zeros(()))
    return x.clone()


FAULTS = {"tanh": wrong_when_long, "sigmoid_backward": wrong_gradient, "sin": losing_the_device}
for name in os.environ.get("CUDA_FAULTS", "").split():
    library.impl(name, FAULTS[name], "CUDA")
