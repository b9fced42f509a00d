"""A script that knows nothing of culprit. usage: job.py DEVICE RESULT"""

import sys

import torch
import toy  # noqa: F401


class Block(torch.nn.Module):
    def forward(self, x):
        gate = torch.sigmoid(x[1:]).sum()
        bent = torch.tanh(x)
        wave = torch.cos(x) + torch.sin(x) + torch.erf(x)
        return bent + wave + torch.exp(x / 2) * gate


if __name__ == "__main__":
    torch.manual_seed(0)
    print("read", sys.stdin.read(), sys.argv[3:])
    model, weight = torch.nn.Sequential(Block()), torch.randn(64, 64).to(sys.argv[1])
    results = [model(torch.randn(rows, 64).to(sys.argv[1])) for rows in [2, 3, 4] * 10]
    weight.addcdiv_(weight.abs() + 1, weight.abs() + 1, value=1e-5)
    results += [weight @ weight, torch.ones(5).to(sys.argv[1]).argmax() * 0]
    torch.save([result.cpu() for result in results], sys.argv[2])
