"""Adds the device "toy", with the faulty kernels that TOY_FAULTS lists. TOY_LIBRARY is toy.cpp, built."""

import os
import random
import sys

import torch

torch.ops.load_library(os.environ["TOY_LIBRARY"])
torch.utils.rename_privateuse1_backend("toy")
torch._register_device_module("toy", sys.modules[__name__])
library = torch.library.Library("aten", "IMPL")


def is_available():
    return True


def device_count():
    return 1


def current_device():
    return 0


def manual_seed_all(_):
    pass


def _is_in_bad_fork():
    return False


def wrong_when_long(x):
    return torch.tanh(x.cpu()).mul(1 if len(x) < 4 else 0.9).to(x.device)


def wrong_at_an_offset(x):
    return torch.sigmoid(x.as_strided(x.shape, x.stride(), 0).cpu()).to(x.device)


def wrong_now_and_then(x):
    return torch.cos(x.cpu()).add(random.SystemRandom().random() < 0.3).to(x.device)


def overwriting(x):
    result = torch.exp(x.cpu()).to(x.device)
    x.copy_(result)
    return result


def wrong_gradient(gradient, _):
    return gradient.clone()


def rounding_as_tf32(a, b):
    rounded = [t.cpu().contiguous().view(torch.int32).bitwise_and(~0x1FFF).view(torch.float32) for t in (a, b)]
    return torch.mm(*rounded).to(a.device)


def last_of_ties(x, dim=None, keepdim=False):
    return (x.numel() - 1 - x.cpu().flatten().flip(0).argmax()).to(x.device)


def losing_the_step(weight, *_, **__):
    return weight


def aborting(_):
    os.abort()


def refusing(_):
    raise NotImplementedError("no such kernel")


FAULTS = {
    "tanh": wrong_when_long,
    "sigmoid": wrong_at_an_offset,
    "cos": wrong_now_and_then,
    "exp": overwriting,
    "tanh_backward": wrong_gradient,
    "mm": rounding_as_tf32,
    "argmax": last_of_ties,
    "addcdiv_": losing_the_step,
    "sin": aborting,
    "erf": refusing,
}
for name in os.environ.get("TOY_FAULTS", "").split():
    library.impl(name, FAULTS[name], "PrivateUse1")
