"""Runs each job at its usual size and at ten times that. Exits 1 if a cost grows by more than its limit."""

import argparse
import json
import random
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import growth_graphs as graphs
from measure import installed, measure, median

FACTOR = 10
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
WORDS = ("engine", "river", "tall", "the", "of", "measure", "quietly", "stone", "and", "winter")
Arguments = Callable[[int, Path], list[str | Path]]


@dataclass(frozen=True)
class Job:
    arguments: Arguments  # of `sparsify`, for an input of that size, which it writes into that folder
    size: int = 900
    unit: str = "nodes"
    cost: str = "cpu_seconds"  # a field of `measure.Cost`, for the whole process
    most_growth: float = 12


def on_graph(command: str, shape: Callable[[graphs.Sketch], graphs.Step], *options: str) -> Job:
    def arguments(nodes: int, folder: Path) -> list[str | Path]:
        output: list[str | Path] = [] if command == "check" else ["-o", folder / "out.onnx", "--force"]
        return [command, graphs.save_graph(shape, nodes, folder / "in.onnx"), *output, *options]

    return Job(arguments)


def rewrite(shape: Callable[[graphs.Sketch], graphs.Step], *options: str, tensorrt: str = "10.16") -> Job:
    return on_graph("rewrite", shape, "--tensorrt", tensorrt, *options)


def eval_of_long_pairs(words: int, folder: Path) -> list[str | Path]:
    """The same tokens are kept, however long the texts are."""
    generator = random.Random(0)
    rows = (
        {key: " ".join(generator.choices(WORDS, k=words)) for key in ("text", "text_pair")} | {"score": row}
        for row in range(200)
    )
    (folder / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return ["eval", RERANKER, "--data", folder / "pairs.jsonl", "--max-length", "128"]


JOBS = {
    "eval-long-pairs": Job(eval_of_long_pairs, size=1000, unit="words", cost="peak_mb", most_growth=1.5),
    "rewrite-chain": rewrite(graphs.chain),
    "rewrite-chain-split-mlp": rewrite(graphs.chain, "--split-mlp"),
    "rewrite-shared-weights": rewrite(graphs.shared_weights),
    "rewrite-fan": rewrite(graphs.fan),
    "rewrite-many-outputs-conv": rewrite(graphs.many_outputs, "--layout", "conv"),
    "rewrite-elementwise-plugin": rewrite(graphs.elementwise, "--layout", "plugin"),
    "rewrite-encoder-rtx": rewrite(graphs.encoder, tensorrt="rtx"),
    "rewrite-encoder-8.2": rewrite(graphs.encoder, tensorrt="8.2"),
    "rewrite-encoder-plugin": rewrite(graphs.encoder, "--layout", "plugin"),
    "check-chain": on_graph("check", graphs.chain),
    "check-encoder": on_graph("check", graphs.encoder),
    "prune-chain": on_graph("prune", graphs.chain),
    "prune-shared-weights": on_graph("prune", graphs.shared_weights),
    "prune-encoder": on_graph("prune", graphs.encoder),
}


def cost_at(job: Job, size: int, repeats: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        command = [installed("sparsify"), *job.arguments(size, Path(scratch))]
        return getattr(median([measure(command) for _ in range(repeats)]), job.cost)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS), metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--repeats", type=int, default=1)
    given, missed = parser.parse_args(), []
    for name in given.jobs:
        job = JOBS[name]
        small, large = (cost_at(job, size, given.repeats) for size in (job.size, FACTOR * job.size))
        print(
            f"{name:28} {job.cost}: {small:.1f} at {job.size:,} {job.unit}, {large:.1f} at {FACTOR * job.size:,}: "
            f"{large / small:.1f} times (limit {job.most_growth:g})",
            flush=True,
        )
        if large > job.most_growth * small:
            missed.append(name)
    print(f"Missed: {', '.join(missed)}." if missed else "All targets are met.")
    return int(bool(missed))


if __name__ == "__main__":
    raise SystemExit(main())
