"""Engine layers on TensorRT-RTX, for `sparsify export` and for a plain export. Exits 1 if ours has more,
or fuses attention in fewer blocks.
"""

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
    model.config.use_cache = False
    if model.main_input_name == "pixel_values":
        inputs, axes = {"pixel_values": torch.ones(2, 3, 224, 224).half()}, {"pixel_values": {0: "batch"}}
    else:
        names = [
            "input_ids",
            "attention_mask",
            *(["token_type_ids"] if getattr(model.config, "type_vocab_size", 0) else []),
        ]
        inputs = {name: torch.ones(2, 8, dtype=torch.long) for name in names}
        axes = {name: {0: "batch", 1: "sequence"} for name in inputs}
    torch.onnx.export(model.eval(), (), output, kwargs=inputs, dynamic_shapes=axes, opset_version=18, verbose=False)


def count_layers(onnx: Path) -> tuple[int, int]:
    """And the blocks whose attention is fused."""
    report = sparsify.report(sparsify.build(onnx, onnx.with_suffix(""), backend="rtx").output)
    assert report.engine_layers and report.attention
    attention = f"attention fused in {report.attention.fused} of {report.attention.blocks} blocks"
    print(f"  {onnx.stem}: {report.engine_layers} layers, {attention}", flush=True)
    return report.engine_layers, report.attention.fused


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--default-only", action="store_true", help="Leave out the export with --no-pack-qkv.")
    args, is_worse = parser.parse_args(), False
    for name in args.models:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            # The bare encoder, so that both exports compute the same outputs.
            transformers.AutoModel.from_pretrained(name).save_pretrained(folder / "dense")
            pruned = sparsify.prune(folder / "dense", folder / "pruned", tokenizer=name).output
            export_plainly(pruned, folder / "plain.onnx")
            plain, plainly_fused = count_layers(folder / "plain.onnx")
            for label in ("packed",) if args.default_only else ("packed", "unpacked"):
                graph = sparsify.export(pruned, folder / f"{label}.onnx", pack_qkv=label == "packed").output
                ours, fused = count_layers(graph)
                print(f"    {ours / plain:.2f} of the plain export's")
                is_worse |= ours > plain or fused < plainly_fused
    return int(is_worse)


if __name__ == "__main__":
    raise SystemExit(main())
