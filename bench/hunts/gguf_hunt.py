"""culprit-gguf on SmolLM2-135M: healthy devices, and the cost of a hunt beside loading it and decoding once."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download
from hunt import measure
from safetensors.numpy import load_file
from subjects import CACHE

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The ferry leaves the north pier every forty minutes until dusk. " * 3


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="culprit-gguf")
    parser.add_argument("root", type=Path, help="of llama.cpp, with its bin/")
    parser.add_argument("devices", nargs="+")
    parser.add_argument("--backend-library")
    args = parser.parse_args()
    if args.backend_library:
        os.environ["GGML_BACKEND_PATH"] = os.path.abspath(args.backend_library)  # ggml loads it in every program
    with tempfile.TemporaryDirectory() as name:
        for kind in ("Q8_0", "Q4_0"):
            model, report = model_in(kind, args.root / "bin"), Path(name, "report.json")
            decode = [str(args.root / "bin/llama-completion"), "-m", model, "-p", PROMPT, "-n", "1", "-c", "8192"]
            decode += ["-no-cnv", "--no-warmup"]
            on_host = measure([*decode, "-dev", "none"], Path(name))
            for device in args.devices:
                on_device = on_host if device == "BLAS" else measure([*decode, "-dev", device], Path(name))
                find = [str(args.program.absolute()), "find", model, "--prompt", PROMPT, "--candidate", device]
                report.unlink(missing_ok=True)
                cost = measure([*find, "--json", str(report)], Path(name))
                said = json.loads(report.read_text())
                named = [node["name"] for found in said["culprits"] for node in found["nodes"]]
                print(f"{kind} on {device}: {said['verdict']} {named}, {said['probes']} probes, {cost.wall:.1f} s")
                for place, once in (("the device", on_device), ("the CPU with BLAS", on_host)):
                    ratios = f"{cost.wall / once.wall:.1f} times the time, {cost.peak / once.peak:.1f} times the memory"
                    print(f"  against one decode on {place}: {ratios}", flush=True)


if __name__ == "__main__":
    main()
