"""Accuracy and time of each pruning method at its defaults, against ModelOpt. Exits 1 if a target is missed.

DATA holds a folder for each task, with calibration.jsonl and dev.jsonl. Pruning never sees a label.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from measure import Cost, installed, measure

import sparsify
from sparsify.core.manifest import MANIFEST_NAME, read_manifest
from sparsify.models.source import locate

MODELS = {
    "squad": "distilbert/distilbert-base-cased-distilled-squad",
    "sst2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "stsb": "sentence-transformers/all-MiniLM-L6-v2",
}
SHARE_TO_KEEP = {"squad": 0.985, "sst2": 0.995, "stsb": 0.995}
METHODS = {
    "asp": ["--method", "asp"],
    "wanda": ["--method", "wanda"],
    "modelopt": None,
    "sparsegpt": ["--method", "sparsegpt"],
    "best": [],
    "best+recover": ["--recover"],
}
LABELS = ("label", "score", "answers")


@dataclass(frozen=True)
class Run:
    score: float
    share: float  # of the dense score
    distance: float  # KL, or 1 - cosine
    cost: Cost


def without_labels(source: Path, target: Path) -> Path:
    rows = (json.loads(line) for line in source.read_text(encoding="utf-8").splitlines())
    target.write_text("".join(json.dumps({k: v for k, v in row.items() if k not in LABELS}) + "\n" for row in rows))
    return target


def run_method(method: str, dense: Path, texts: Path, dev: Path, output: Path) -> Run:
    if (options := METHODS[method]) is None:
        cost = measure([sys.executable, Path(__file__).with_name("peer_modelopt.py"), dense, texts, output])
    else:
        cost = measure([installed("sparsify"), "prune", dense, "-o", output, "--data", texts, *options])
    checked = sparsify.check(output)
    if not checked.ok or len(checked.layers) != 36:
        raise SystemExit(f"{method} did not make all 36 Linears 2:4.")
    result = sparsify.evaluate(output, dev, baseline=dense)
    assert result.metric and result.baseline_scores and result.drift
    score, dense_score = result.scores[result.metric], result.baseline_scores[result.metric]
    run = Run(score, score / dense_score, result.drift.get("kl", 1 - result.drift.get("cosine", 1)), cost)
    print(
        f"  {method:13} {result.metric} {score:.2f} of {dense_score:.2f} ({run.share:.2%}), "
        f"distance {run.distance:.4f}, {cost.seconds:.0f} s, {cost.peak_mb:.0f} MB",
        flush=True,
    )
    if recovery := read_manifest(output / MANIFEST_NAME)["recovery"] if "recover" in method else None:
        print(f"    training took the held-out distance from {recovery['before']:.4f} to {recovery['after']:.4f}")
    return run


def targets(task: str, runs: dict[str, Run], folder: Path, dev: Path) -> dict[str, bool]:
    """Those that the methods which were run can show."""
    met = {}
    best, recovered = runs.get("best"), runs.get("best+recover")
    if recovered:
        met[f"best+recover keeps {SHARE_TO_KEEP[task]:.1%}"] = recovered.share >= SHARE_TO_KEEP[task]
        met["best+recover takes under 20 minutes"] = recovered.cost.seconds <= 1200
    if best and (peer := runs.get("modelopt")):
        met["best beats ModelOpt"] = best.score > peer.score and best.distance < peer.distance
    if task == "squad" and best and (ours := runs.get("sparsegpt")):
        distance, time = best.distance / ours.distance, best.cost.seconds / ours.cost.seconds
        met[f"best has {distance:.2f} of sparsegpt's KL, at most 0.65"] = distance <= 0.65
        met[f"best takes {time:.2f} times sparsegpt's time, at most 2"] = time <= 2
    if task == "squad" and recovered:
        f1 = exported_score(folder, "best+recover", dev, "fp16")
        met[f"the fp16 export has F1 {f1:.2f}, within 0.3"] = abs(f1 - recovered.score) <= 0.3
    if task == "sst2" and (best or recovered):
        fp16, int8 = (exported_score(folder, "best" if best else "best+recover", dev, x) for x in ("fp16", "int8"))
        met[f"the INT8 export has accuracy {int8:.2f}, within 1 of fp16's {fp16:.2f}"] = fp16 - int8 <= 1
    return met


def exported_score(folder: Path, method: str, dev: Path, precision: str) -> float:
    """The file must build on TensorRT-RTX too."""
    pruned, data = folder / method, folder / "texts.jsonl" if precision == "int8" else None
    graph = sparsify.export(pruned, folder / f"{precision}.onnx", precision=precision, tensorrt="rtx", data=data)
    sparsify.build(graph.output, folder / precision, backend="rtx")
    types = Counter(layer.dtype for layer in sparsify.check(graph.output).layers if layer.is_2_4)
    print(f"    2:4 layers of the {precision} export: {dict(types)}", flush=True)
    result = sparsify.evaluate(graph.output, dev, tokenizer=pruned)
    return result.scores[str(result.metric)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--tasks", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    args = parser.parse_args()
    missed = 0
    for task in args.tasks:
        print(task, flush=True)
        dense, dev = locate(MODELS[task])[0], args.data / task / "dev.jsonl"
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            texts = without_labels(args.data / task / "calibration.jsonl", folder / "texts.jsonl")
            runs = {method: run_method(method, dense, texts, dev, folder / method) for method in args.methods}
            for target, met in targets(task, runs, folder, dev).items():
                print(f"  {'met' if met else 'MISSED'}: {target}", flush=True)
                missed += not met
    return int(missed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
