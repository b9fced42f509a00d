"""Four pretrained models on each named runtime. CULPRIT_PYTHON has the runtimes and silero-vad."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from subjects import CACHE, Feeds, export, image, minilm

RUNTIMES = ["ort", "openvino", "opencv", "tvm", "iree", "mnn", "ncnn", "tract", "onnx-reference"]


def resnet18(file: Path) -> Feeds:
    import timm

    network = timm.create_model("resnet18.a1_in1k", pretrained=True)
    return export(network, network.forward, image(), file)


def silero(file: Path) -> Feeds:
    where = "from importlib.util import find_spec; print(find_spec('silero_vad').origin)"
    package = subprocess.check_output([os.environ.get("CULPRIT_PYTHON", sys.executable), "-c", where], text=True)
    shutil.copyfile(Path(package.strip()).with_name("data") / "silero_vad.onnx", file)
    dice = np.random.default_rng(0)
    sound = 0.3 * np.sin(np.arange(576) / 11) + 0.05 * dice.normal(size=(1, 576))
    return {"input": sound.astype("f"), "state": dice.normal(0, 0.1, (2, 1, 128)).astype("f"), "sr": np.array(16000)}


def piper(file: Path) -> Feeds:
    shutil.copyfile(
        hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"), file
    )
    phonemes = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    # Without noise, so that two runs agree.
    return {"input": phonemes, "input_lengths": np.array([phonemes.size]), "scales": np.array([0, 1, 0], "f")}


MODELS = {"resnet18": resnet18, "minilm": minilm, "silero": silero, "piper": piper}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="culprit-onnx")
    parser.add_argument("results", type=Path, help="a folder for the reports and the reproducers")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--runtimes", nargs="+", default=RUNTIMES)
    args = parser.parse_args()
    args.results.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        model, inputs = CACHE / name / "model.onnx", CACHE / name / "inputs.npz"
        if not inputs.exists():
            model.parent.mkdir(parents=True, exist_ok=True)
            np.savez(inputs, **MODELS[name](model))
        for runtime in args.runtimes:
            stem, start = args.results / f"{name}-{runtime}", time.monotonic()
            words = [
                args.program,
                "find",
                model,
                "--inputs",
                inputs,
                "--candidate",
                runtime,
                "-v",
                "--max-seconds",
                "600",
            ]
            with open(f"{stem}.txt", "w") as log:
                done = subprocess.run([*words, "--json", f"{stem}.json", "--repro", stem], stdout=log, stderr=log)
            said = json.loads(Path(f"{stem}.json").read_text()) if done.returncode in (0, 1, 3) else {}
            kinds = Counter(
                "+".join(node["op"] for node in found["nodes"]) + " " + found["failure"]
                for found in said.get("culprits", [])
            )
            cost = f"{said.get('probes')} probes, {time.monotonic() - start:.0f} s"
            print(f"{name} on {runtime}: {said.get('verdict', done.returncode)} {dict(kinds)}, {cost}", flush=True)


if __name__ == "__main__":
    main()
