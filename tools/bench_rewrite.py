"""Takes other tools' graphs through rewrite, prune and a TensorRT-RTX build. Exits 1 if a target is missed."""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import transformers
from foreign_graphs import VARIANTS, export_by_script, optimised
from huggingface_hub import hf_hub_download

import sparsify

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
WIDTHS = {"minilm": 384, "distilbert": 768}
TEXTS = ["Dull.", "The ferry left at dawn, an hour late, with most of the village on board.", "Nobody asked why."]
LARGEST_ERROR = 1e-2
MOST_CONV_LAYERS = 93


def original(model: str, path: Path) -> Path:
    if model == "minilm":
        return Path(shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path))
    network = transformers.AutoModelForSequenceClassification.from_pretrained(DISTILBERT, attn_implementation="eager")
    return export_by_script(network, path, opset=14)


def first_output(path: Path, batch: Any) -> np.ndarray:
    session = onnxruntime.InferenceSession(path)
    feeds = {each.name: batch.get(each.name, 0 * batch["input_ids"]) for each in session.get_inputs()}
    return session.run(None, feeds)[0]


def is_refused(path: Path) -> bool:
    try:
        sparsify.build(path, path.with_name("before"), backend="rtx", force=True)
    except sparsify.SparsifyError as error:
        return "cannot parse" in error.cause
    return False


def take_through(label: str, source: Path, batch: Any, **options: Any) -> int | None:
    """The engine's layers, or None if something is amiss."""
    rewritten = sparsify.rewrite(source, source.with_name("r.onnx"), tensorrt="rtx", force=True, **options).output
    expected = first_output(source, batch)
    error = np.abs(first_output(rewritten, batch) - expected).max() / np.abs(expected).max()
    pruned = sparsify.prune(rewritten, source.with_name("p.onnx"), force=True).output
    report = sparsify.report(sparsify.build(pruned, source.with_name("after"), backend="rtx", force=True).output)
    assert report.attention
    sparse = sum(bool(row.is_2_4) for row in report.layers)
    fusions = sum(row.engine_layer_type == "runtime_fusion" for row in report.layers)
    print(
        f"  {label:12} error {error:.1e}, {sparse} layers 2:4, attention fused in {report.attention.fused} of "
        f"{report.attention.blocks}, {report.engine_layers} engine layers, {fusions} rows in a runtime_fusion",
        flush=True,
    )
    return report.engine_layers if (sparse, report.attention.fused) == (36, 6) and error <= LARGEST_ERROR else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=WIDTHS, default=list(WIDTHS))
    batch = transformers.AutoTokenizer.from_pretrained(DISTILBERT)(TEXTS, padding=True, return_tensors="np")
    met = []
    for model in parser.parse_args().models:
        print(model, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            source = original(model, Path(scratch, "source.onnx"))
            met.append(bool(take_through("as it is", source, batch)))
            for variant in VARIANTS:
                fused = optimised(source, variant, Path(scratch, "fused.onnx"), heads=12, width=WIDTHS[model])
                met.append(refused := is_refused(fused))
                met.append(bool(take_through(variant, fused, batch)))
                print(f"    before the rewrite, RTX {'refused' if refused else 'DID NOT REFUSE'} it")
            met.append(0 < (take_through("conv", source, batch, layout="conv") or 0) <= MOST_CONV_LAYERS)
            met.append(bool(take_through("split MLP", source, batch, split_mlp=True)))
    print("All targets are met." if all(met) else "A target is missed.")
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
