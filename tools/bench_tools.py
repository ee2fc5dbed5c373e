"""Whole-process time and memory of `prune` and `check`, against their peers. Exits 1 if a target is missed."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from measure import Cost, installed, measure, median

from sparsify.models.source import locate

CHECK_SPEEDUP_TARGET = 60
PRUNE_SPEEDUP_TARGET = 40
SPARSIFY = installed("sparsify")


def compare(job: str, peer_name: str, ours: Cost, peer: Cost) -> None:
    print(
        f"{job}: sparsify {ours.seconds:.2f} s, {ours.peak_mb:.0f} MB; "
        f"{peer_name} {peer.seconds:.2f} s, {peer.peak_mb:.0f} MB; "
        f"{peer.seconds / ours.seconds:.2f} times as fast, in {ours.peak_mb / peer.peak_mb:.2f} of the memory",
        flush=True,
    )


def prune_checkpoint(source: Path, scratch: Path, repeats: int) -> bool:
    pruned, peer_pruned = scratch / "ours", scratch / "peer"
    our_runs, peer_runs = [], []
    for _ in range(repeats + 1):  # interleaved; the first round only warms the page cache
        for folder in (pruned, peer_pruned):
            shutil.rmtree(folder, ignore_errors=True)
        our_runs.append(measure([SPARSIFY, "prune", source, "-o", pruned, "--method", "asp"]))
        peer_runs.append(measure([sys.executable, Path(__file__).with_name("peer_torch_ao.py"), source, peer_pruned]))
    measure([SPARSIFY, "check", peer_pruned])  # the peer must have done the whole job
    ours, peer = median(our_runs[1:]), median(peer_runs[1:])
    compare("prune", "torch.ao", ours, peer)
    return ours.seconds <= peer.seconds and ours.peak_mb <= peer.peak_mb


def check_onnx(source: Path, scratch: Path, repeats: int) -> bool:
    pruned, onnx = scratch / "pruned", scratch / "model.onnx"
    measure([SPARSIFY, "prune", source, "-o", pruned])
    measure([SPARSIFY, "export", pruned, "-o", onnx])
    ours = median([measure([SPARSIFY, "check", onnx]) for _ in range(repeats)])
    peer = measure([installed("polygraphy"), "inspect", "sparsity", onnx])
    compare("check", "Polygraphy", ours, peer)
    return peer.seconds >= CHECK_SPEEDUP_TARGET * ours.seconds


def prune_onnx(source: Path, scratch: Path, repeats: int) -> bool:
    onnx, pruned = scratch / "model.onnx", scratch / "ours.onnx"
    measure([SPARSIFY, "export", source, "-o", onnx, "--precision", "fp32"])
    ours = median([measure([SPARSIFY, "prune", onnx, "-o", pruned, "--force"]) for _ in range(repeats)])
    measure([SPARSIFY, "check", pruned])
    peer = measure([installed("polygraphy"), "surgeon", "prune", onnx, "-o", scratch / "peer.onnx"])
    compare("prune of the ONNX file", "Polygraphy", ours, peer)
    return peer.seconds >= PRUNE_SPEEDUP_TARGET * ours.seconds and ours.peak_mb <= peer.peak_mb / 2


def main() -> int:
    jobs = {"prune": prune_checkpoint, "check": check_onnx, "prune-onnx": prune_onnx}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--repeats", type=int, default=5, help="Polygraphy takes minutes, and runs once.")
    args = parser.parse_args()
    source, met = locate(args.model)[0], True
    for job in args.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            met &= jobs[job](source, Path(scratch), args.repeats)
    print("All targets are met." if met else "A target is missed.")
    return int(not met)


if __name__ == "__main__":
    raise SystemExit(main())
