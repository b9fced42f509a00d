"""A script that knows nothing of culprit. usage: training.py MODEL DTYPE"""

import sys

import models
import torch

torch.manual_seed(0)
model, dtype = getattr(models, sys.argv[1])().cuda(), getattr(torch, sys.argv[2])
optimizer = torch.optim.AdamW(model.parameters(), fused=dtype == torch.bfloat16)
scaler = torch.amp.GradScaler(enabled=dtype == torch.float16)
for _ in range(3):
    x, labels = model.example().pin_memory().cuda(non_blocking=True), torch.randint(10, (8,), device="cuda")
    with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
        loss = torch.nn.functional.cross_entropy(model(x), labels)
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    scaler.step(optimizer)
    scaler.update()
with torch.inference_mode():
    print(model.eval().to(dtype)(x.to(dtype) if x.is_floating_point() else x).topk(2).indices.tolist())
