"""culprit-gguf on SmolLM2-135M: what a check costs beside llama.cpp's own run on both sides."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import gguf
from huggingface_hub import hf_hub_download
from hunt import measure
from safetensors.numpy import load_file
from subjects import CACHE

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"


def convert(file: Path) -> None:
    config, words = (json.loads(Path(hf_hub_download(REPO, n)).read_text()) for n in ("config.json", "tokenizer.json"))
    writer, layers = gguf.GGUFWriter(file, "llama"), config["num_hidden_layers"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(layers)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(words["model"]["vocab"], key=words["model"]["vocab"].get))
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in words["model"]["merges"]])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in load_file(hf_hub_download(REPO, "model.safetensors")).items():
        values = tensor.astype("float32")  # NumPy has bfloat16 from ml_dtypes, which onnx imports
        if "q_proj" in name or "k_proj" in name:  # ggml rotates neighbours, and transformers halves
            values = values.reshape(-1, 2, half_head, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(str(names.get_name(name, try_suffixes=(".weight",))), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def model_in(kind: str, programs: Path) -> str:
    whole, file = CACHE / "smollm2/f32.gguf", CACHE / f"smollm2/{kind}.gguf"
    whole.parent.mkdir(parents=True, exist_ok=True)
    if not whole.exists():
        convert(whole)
    if not file.exists():
        subprocess.run([programs / "llama-quantize", whole, file, kind], check=True, capture_output=True)
    return str(file)


def prompt_of(tokens: int, model: str, programs: Path) -> str:
    """The start of Python's own manual."""
    text = " ".join("".join(topics.values()).split())[: 8 * tokens]
    words: list[str | Path] = [programs / "llama-tokenize", "-m", model, "--stdin", "--ids", "--log-disable"]
    while (count := len(json.loads(subprocess.check_output(words, input=text, text=True)))) > tokens:
        text = text[: len(text) * tokens // count]
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="culprit-gguf")
    parser.add_argument("root", type=Path, help="of llama.cpp, with its bin/")
    parser.add_argument("devices", nargs="+")
    parser.add_argument("--kinds", nargs="+", default=["F16", "Q8_0", "Q4_0"])
    parser.add_argument("--tokens", type=int, default=2000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for kind in args.kinds:
            model = model_in(kind, args.root / "bin")
            (folder / "prompt").write_text(prompt_of(args.tokens, model, args.root / "bin"), "utf-8")
            shared = ["-m", model, "-f", "prompt", "-t", str(os.cpu_count())]
            decode = [str(args.root / "bin/llama-completion"), *shared, "-n", "3", "-no-cnv", "--no-warmup"]
            plain = measure(
                [*decode, "-dev", "none", "--no-repack"], folder, {"LD_PRELOAD": without_blas(args.root, folder)}
            )
            for device in args.devices:
                own = measure([*decode, "-dev", "none" if device in ("CPU", "BLAS") else device], folder)
                cost = measure(
                    [str(args.program.absolute()), "find", *shared, "-dev", device, "--json", "r.json"], folder
                )
                said = json.loads((folder / "r.json").read_text())
                print(f"{kind} on {device}: {said['verdict']}; {said.get('covered')}")
                for side, run in (("the plain CPU", plain), ("the device", own), ("the check", cost)):
                    print(f"  {side}: {run.wall:.1f} s, {run.peak / 1e6:.0f} MB")
                ratios = cost.wall / (plain.wall + own.wall), cost.peak / (plain.peak + own.peak)
                print(
                    "  against both sides together: {:.1f} times the time, {:.1f} times the memory".format(*ratios),
                    flush=True,
                )


def without_blas(root: Path, folder: Path) -> str:
    """llama.cpp has no flag that keeps BLAS out, so a preloaded library unloads it."""
    source = """#include <ggml-backend.h>
    __attribute__((constructor)) static void unload(void) {
      if (ggml_backend_reg_by_name("BLAS")) ggml_backend_unload(ggml_backend_reg_by_name("BLAS"));
    }"""
    flags = [f"-I{root}/include", f"-L{root}/lib", "-lggml", f"-Wl,-rpath,{root}/lib", "-o", f"{folder}/no-blas.so"]
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", *flags], input=source, text=True, check=True)
    return f"{folder}/no-blas.so"


if __name__ == "__main__":
    main()
