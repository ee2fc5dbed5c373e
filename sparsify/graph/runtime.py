"""Opens an ONNX file in ONNX Runtime, on the CPU."""

import tempfile
from pathlib import Path

import onnxruntime

from sparsify.graph.io import OnnxFile, save_graph
from sparsify.graph.passes.widen_bf16 import widen_bf16


def open_session(path: Path, bf16: bool) -> onnxruntime.InferenceSession:
    """ONNX Runtime has no bf16 on a CPU, so such a graph runs with its rounded weights in fp32."""
    options = onnxruntime.SessionOptions()
    # The graph under test is the file's, not what the runtime's optimiser makes of it.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False  # the arena would keep every weight's fp32 copy
    options.log_severity_level = 4
    with tempfile.TemporaryDirectory() as scratch:
        if bf16:
            graph = OnnxFile(path).graph
            widen_bf16(graph)
            path = Path(scratch, path.name)
            save_graph(graph, path, {})
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
