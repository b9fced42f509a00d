"""Small models that between them use cuBLAS, cuDNN and the fused kernels."""

import torch
from torch import nn
from torch.nn import functional


class Vision(nn.Sequential):
    def __init__(self):
        super().__init__(
            *(nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
            *(
                nn.Conv2d(32, 64, 3, groups=4),
                nn.GroupNorm(8, 64),
                nn.SiLU(),
                nn.Upsample(scale_factor=2, mode="bilinear"),
            ),
            *(nn.ConvTranspose2d(64, 16, 3), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(0.1), nn.Linear(64, 10)),
        )

    def example(self):
        return torch.randn(8, 3, 32, 32)


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.split = nn.Embedding(100, 128), nn.RMSNorm(128), nn.Linear(128, 384)
        self.layer, self.head = nn.TransformerEncoderLayer(128, 4, 256, batch_first=True), nn.Linear(128, 10)

    def forward(self, ids):
        x = self.embed(ids)
        q, k, v = self.split(self.norm(x)).unflatten(-1, (3, 2, 64)).permute(2, 0, 3, 1, 4)
        x = x + functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return self.head(torch.tanh(self.layer(x)).mean(1))

    def example(self):
        return torch.randint(100, (8, 48))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru, self.cell = nn.LSTM(16, 32, 2), nn.GRU(32, 16, bidirectional=True), nn.LSTMCell(32, 10)

    def forward(self, x):
        return self.cell(self.gru(self.lstm(x)[0])[0][-1])[0]

    def example(self):
        return torch.randn(12, 8, 16)
