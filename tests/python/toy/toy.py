"""Adds the device "toy", with the faulty kernels that TOY_FAULTS lists. TOY_LIBRARY is toy.cpp, built."""

import os
import random
import sys
from functools import partial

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


def one_step_of_cudnn(x, weights, _stride, _buffer, state, *_, error=0):
    """Its notes are its last state."""
    y = torch.tanh(x.cpu() @ weights[0].cpu().T + state.cpu() @ weights[1].cpu().T)
    last = y + error
    return tuple(t.to(x.device) for t in (y, last, torch.empty(0), last.view(torch.uint8), torch.empty(1)))


def one_step_of_cudnn_backward(x, weights, _stride, _buffer, state, _cell, _y, of_y, of_last, *rest):
    """As cuDNN does, it works in the notes."""
    notes = rest[-2]
    of_sum = ((of_y.cpu() + of_last.cpu()) * (1 - notes.cpu().view(torch.float32).square()))[0]
    notes.zero_()
    of_x, of_state = ((of_sum @ each.cpu())[None].to(x.device) for each in weights)
    return of_x, of_state, None, [(of_sum.T @ each.cpu()[0]).to(x.device) for each in (x, state)]


def wrong_statistics(x, *rest):
    on_cpu = [each.cpu() if isinstance(each, torch.Tensor) else each for each in (x, *rest)]
    y, mean, spread = torch.native_batch_norm(*on_cpu)
    return tuple(t.to(x.device) for t in (y, mean, spread * 2))


SOUND = {"_cudnn_rnn": one_step_of_cudnn, "_cudnn_rnn_backward": one_step_of_cudnn_backward}
FAULTS = {
    "_cudnn_rnn": partial(one_step_of_cudnn, error=0.1),
    "native_batch_norm": wrong_statistics,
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
for name, kernel in (SOUND | {name: FAULTS[name] for name in os.environ.get("TOY_FAULTS", "").split()}).items():
    library.impl(name, kernel, "PrivateUse1")
