"""Whole-process time and memory of `prune` and `check`, against their peers. Exits 1 if a target is missed."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from measure import Cost, installed, measure, median

from sparsify.models.source import locate

CHECK_SPEEDUP_TARGET = 60


def compare(job: str, peer_name: str, ours: Cost, peer: Cost) -> None:
    print(
        f"{job}: sparsify {ours.seconds:.2f} s, {ours.peak_mb:.0f} MB; "
        f"{peer_name} {peer.seconds:.2f} s, {peer.peak_mb:.0f} MB; "
        f"{peer.seconds / ours.seconds:.2f} times as fast, in {ours.peak_mb / peer.peak_mb:.2f} of the memory",
        flush=True,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    parser.add_argument("--repeats", type=int, default=5, help="Polygraphy takes minutes, and runs once.")
    args = parser.parse_args()
    source, _ = locate(args.model)
    sparsify = installed("sparsify")
    peer_script = Path(__file__).with_name("peer_torch_ao.py")
    with tempfile.TemporaryDirectory() as scratch:
        pruned, peer_pruned, onnx = (Path(scratch, name) for name in ("ours", "peer", "model.onnx"))
        our_runs, peer_runs = [], []
        for _ in range(args.repeats + 1):  # interleaved; the first round only warms the page cache
            for folder in (pruned, peer_pruned):
                shutil.rmtree(folder, ignore_errors=True)
            our_runs.append(measure([sparsify, "prune", source, "-o", pruned, "--method", "asp"]))
            peer_runs.append(measure([sys.executable, peer_script, source, peer_pruned]))
        measure([sparsify, "check", peer_pruned])  # the peer must have done the whole job
        prune, torch_ao = median(our_runs[1:]), median(peer_runs[1:])
        compare("prune", "torch.ao", prune, torch_ao)

        measure([sparsify, "export", pruned, "-o", onnx])
        check = median([measure([sparsify, "check", onnx]) for _ in range(args.repeats)])
        polygraphy = measure([installed("polygraphy"), "inspect", "sparsity", onnx])
        compare("check", "Polygraphy", check, polygraphy)
    met = (
        prune.seconds <= torch_ao.seconds
        and prune.peak_mb <= torch_ao.peak_mb
        and polygraphy.seconds >= CHECK_SPEEDUP_TARGET * check.seconds
    )
    print("All targets are met." if met else "A target is missed.")
    return int(not met)


if __name__ == "__main__":
    raise SystemExit(main())
