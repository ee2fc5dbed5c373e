"""Engine layers on TensorRT-RTX, for `sparsify export` and for a plain export. Exits 1 if ours has more."""

import argparse
import tempfile
from pathlib import Path

import torch
import transformers

import sparsify

MODELS = ("sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased")


def export_plainly(folder: Path, output: Path) -> None:
    """torch.onnx with eager attention, which gives fewer layers than SDPA."""
    model = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager", dtype=torch.float16)
    inputs = {name: torch.ones(2, 8, dtype=torch.long) for name in ("input_ids", "attention_mask", "token_type_ids")}
    axes = {name: {0: "batch", 1: "sequence"} for name in inputs}
    torch.onnx.export(model.eval(), (), output, kwargs=inputs, dynamic_shapes=axes, opset_version=18, verbose=False)


def count_layers(onnx: Path) -> int:
    report = sparsify.report(sparsify.build(onnx, onnx.with_suffix(""), backend="rtx").output)
    assert report.engine_layers and report.attention
    attention = f"attention fused in {report.attention.fused} of {report.attention.blocks} blocks"
    print(f"  {onnx.stem}: {report.engine_layers} layers, {attention}", flush=True)
    return report.engine_layers


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    worst = 0.0
    for name in parser.parse_args().models:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            # The bare encoder, so that both exports compute the same outputs.
            transformers.AutoModel.from_pretrained(name).save_pretrained(folder / "dense")
            transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder / "dense")
            pruned = sparsify.prune(folder / "dense", folder / "pruned").output
            export_plainly(pruned, folder / "plain.onnx")
            plain = count_layers(folder / "plain.onnx")
            for label, packed in (("packed", True), ("unpacked", False)):
                ours = count_layers(sparsify.export(pruned, folder / f"{label}.onnx", pack_qkv=packed).output)
                print(f"    {ours / plain:.2f} of the plain export's")
                worst = max(worst, ours / plain)
    return int(worst > 1)


if __name__ == "__main__":
    raise SystemExit(main())
