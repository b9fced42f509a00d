"""culprit-gguf on two files, or two sets of flags."""

import os
import shlex
import subprocess
from pathlib import Path

import gguf
import pytest
from tiny_llama import find, write_llama


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("model") / "f16.gguf", "F16")


def quantize(source, *flags):
    program = Path(os.environ["CULPRIT_LLAMA"]).parents[1] / "bin/llama-quantize"
    subprocess.run([program, "--pure", *flags, source, source.with_name("q.gguf"), "Q4_0"], check=True)
    return source.with_name("q.gguf")


def test_a_sound_quantization_drifts_and_the_printed_flags_help(tmp_path, wide):
    report = find(tmp_path, wide, quantize(wide))
    harm = [source["added"] for source in report["drift"]]
    assert (report["verdict"], len(harm), harm) == ("drift", 15, sorted(harm, reverse=True)), report["out"]
    mended = quantize(wide, *shlex.split(report["quantize_flags"]))
    kinds = {each.name: each.tensor_type.name for each in gguf.GGUFReader(mended).tensors}
    assert kinds[report["drift"][0]["name"]] == "Q8_0" and kinds[report["drift"][-1]["name"]] == "Q4_0"
    assert find(tmp_path, wide, mended)["agreement"]["mean_kl"] < 0.7 * report["agreement"]["mean_kl"]


def test_a_file_agrees_with_itself(tmp_path, wide):
    report = find(tmp_path, wide, wide)
    assert report["verdict"] == "clean"
    assert report["agreement"] == {"positions": 42, "same_top_token": 42, "mean_kl": 0, "max_kl": 0}


@pytest.mark.parametrize("spoil", [lambda rows: rows[::-1].copy(), lambda rows: 1.5 * rows, lambda rows: rows.T.copy()])
def test_a_tensor_that_was_converted_wrongly_is_named(tmp_path, wide, spoil):
    wrong = write_llama(
        tmp_path / "m.gguf", "Q4_0", change=lambda name, rows: spoil(rows) if name == "blk.1.attn_q" else rows
    )
    report = find(tmp_path, wide, wrong)
    assert (report["verdict"], report["names"], len(report["drift"])) == ("found", ["blk.1.attn_q.weight"], 14)


def test_a_tensor_that_makes_every_logit_nan_is_named(tmp_path, wide):
    wrong = write_llama(tmp_path / "m.gguf", "F16", last_gain=float("nan"))
    assert find(tmp_path, wide, wrong)["names"] == ["output_norm.weight"]


def test_wrong_metadata_is_named(tmp_path, wide):
    report = find(tmp_path, wide, write_llama(tmp_path / "m.gguf", base=100.0))
    assert (report["verdict"], report["names"]) == ("found", ["llama.rope.freq_base"]), report["out"]


def test_a_narrow_cache_is_drift(tmp_path, wide):
    report = find(tmp_path, wide, "-ctk", "q4_0", "-ctv", "q8_0", "--reference-flags", "-ctk f16 -ctv f16 -fa off")
    assert (report["verdict"], [each["name"] for each in report["drift"]]) == ("drift", ["-ctk", "-ctv"]), report["out"]


@pytest.mark.parametrize(("fault", "names"), [(None, []), ("flash everywhere", ["-fa"])])
def test_a_setting_that_changes_the_result_on_the_cpu_too_is_named(tmp_path, wide, fault, names):
    report = find(tmp_path, wide, "--reference-flags", "-fa off -ub 16 -t 1", fault=fault)
    assert (report["verdict"], report["names"]) == ("found" if fault else "clean", names), report["out"]
