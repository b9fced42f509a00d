"""Pretrained models with their calls, for the benchmarks of culprit.torch."""

from typing import Any

import timm
import torch
import transformers

TEXT = "The quick brown fox jumps over the lazy dog, and then"
Subject = tuple[Any, tuple[Any, ...]]


class Plain(torch.nn.Module):  # type: ignore[misc]
    """A model of Hugging Face's that takes its arguments in order, and gives its first result."""

    def __init__(self, inner: Any, *names: str, **fixed: Any) -> None:
        super().__init__()
        self.inner, self.names, self.fixed = inner, names, fixed

    def forward(self, *tensors: Any) -> Any:
        return self.inner(**dict(zip(self.names, tensors, strict=True)), **self.fixed)[0]


def tokens_for(name: str) -> Any:
    return transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids


def resnet18() -> Subject:
    torch.manual_seed(0)
    return timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), (torch.randn(2, 3, 96, 96),)


def minilm() -> Subject:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    ids = tokens_for(name)
    model = Plain(transformers.AutoModel.from_pretrained(name), "input_ids", "attention_mask")
    return model.eval(), (ids, torch.ones_like(ids))


def distilgpt2() -> Subject:
    name = "distilbert/distilgpt2"
    model = Plain(
        transformers.AutoModelForCausalLM.from_pretrained(name), "input_ids", "attention_mask", use_cache=False
    )
    ids = tokens_for(name)
    return model.eval(), (ids, torch.ones_like(ids))


def whisper() -> Subject:
    torch.manual_seed(0)
    inner = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny", dtype=torch.float32)
    model = Plain(inner, "input_features", "decoder_input_ids", use_cache=False)
    return model.eval(), (torch.randn(1, 80, 3000) / 2, torch.tensor([[50258, 50259, 50359, 50363]]))


def whisper_encoder() -> Subject:
    model, (sound, _) = whisper()
    return Plain(model.inner.model.encoder, "input_features").eval(), (sound,)
