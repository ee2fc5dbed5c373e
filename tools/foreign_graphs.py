"""ONNX files as other tools make them: torch's TorchScript exporter, and ONNX Runtime's optimisers."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime
import torch

VARIANTS = ("attention", "multi-head", "fp16", "extended")


class _ByPosition(torch.nn.Module):
    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, tensors, strict=True)))[0]


def export_by_script(model: Any, path: Path, opset: int) -> Path:
    names = ["input_ids", "attention_mask"]
    if model.config.model_type == "bert":
        names.append("token_type_ids")
    axes = {name: {0: "batch", 1: "sequence"} for name in names} | {"logits": {0: "batch"}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _ByPosition(model, names).eval(),
            tuple(torch.ones(2, 8, dtype=torch.long) for _ in names),
            path,
            dynamo=False,
            input_names=names,
            output_names=["logits"],
            dynamic_axes=axes,
            opset_version=opset,
        )
    return path


def optimised(source: Path, variant: str, output: Path, heads: int, width: int) -> Path:
    if variant == "extended":
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath, options.log_severity_level = str(output), 3
        onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        return output
    from onnxruntime.transformers import fusion_options, optimizer

    fusions = fusion_options.FusionOptions("bert")
    fusions.use_multi_head_attention = variant == "multi-head"
    logging.disable(logging.WARNING)
    try:
        model = optimizer.optimize_model(str(source), "bert", heads, width, fusions, opt_level=0)
        if variant == "fp16":
            model.convert_float_to_float16(keep_io_types=True)
        model.save_model_to_file(str(output))
    finally:
        logging.disable(logging.NOTSET)
    return output
