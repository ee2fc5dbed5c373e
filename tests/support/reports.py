"""Synthetic files in TensorRT's formats. No GPU wrote them: their tactics and times are made up."""

import json

DENSE = "sm80_xmma_gemm_f16f16_f16f16_f16_tn_n_tilesize128x128x32_tensor16x8x16"
SPARSE = "sm80_xmma_sparse_gemm_f16f16_f16f16_f16_tn_n_tilesize128x128x64_sptensor16x8x32"
STAMP = "[12/25/2026-08:00:00]"


def gemm(tactic, name="proj_myl0_1", node="proj/MatMul", width=None, dtypes=("Half", "Half"), **fields):
    layer = {"Name": name, "LayerType": "gemm"}
    if width:
        for side, dtype in zip(("Inputs", "Outputs"), dtypes, strict=True):
            layer[side] = [{"Name": side, "Dimensions": [-1, width], "Format/Datatype": dtype}]
    return layer | {"TacticName": tactic, "Metadata": f"[ONNX Layer: {node}]", **fields}


def layer_file(folder, *layers):
    folder.mkdir(exist_ok=True)
    (folder / "layers.json").write_text(json.dumps({"Layers": layers}, indent=2))
    return folder / "layers.json"


def profile_file(folder, times):
    rows = [{"name": name, "averageMs": ms, "percentage": 100 * ms / sum(times.values())} for name, ms in times.items()]
    (folder / "profile.json").write_text(json.dumps([{"count": 100}, *rows]))
    return folder / "profile.json"


def times_file(folder, times):
    (folder / "times.json").write_text(json.dumps([{"computeMs": ms} for ms in times]))
    return folder / "times.json"


def log_file(folder, *lines, version=101601):
    banner = f"&&&& RUNNING TensorRT.trtexec [TensorRT v{version}] # trtexec --onnx=x.onnx\n"
    (folder / "build.log").write_text(banner + "".join(f"{STAMP} {line}\n" for line in lines))
    return folder / "build.log"


def run_text(*lines, flags="--onnx=x.onnx", ending="PASSED", version=101601):
    """One whole run of trtexec, or without an `ending` one that stops."""
    banner = f"TensorRT.trtexec [TensorRT v{version}] # trtexec {flags}\n"
    body = "".join(f"{STAMP} {line}\n" for line in lines)
    return f"&&&& RUNNING {banner}{body}" + (f"&&&& {ending} {banner}" if ending else "")


def text_file(folder, text, name="build.log"):
    (folder / name).write_text(text)
    return folder / name


def kernel(name, kind, tactic, nodes, inputs=(), outputs=(), **fields):
    """A layer with the dimensions of each of its tensors."""
    sides = {
        side: [{"Name": side, "Dimensions": dims, "Format/Datatype": "Half"} for dims in tensors]
        for side, tensors in (("Inputs", inputs), ("Outputs", outputs))
    }
    metadata = "\x1f".join(f"[ONNX Layer: {node}]" for node in nodes)
    return {"Name": name, "LayerType": kind, **sides, **fields, "TacticName": tactic, "Metadata": metadata}


def lists(eligible, chosen, mark=""):
    """TensorRT 10's pair of lines."""
    return [
        f"[V] [TRT] {mark}(Sparsity) Found {len(eligible)} layer(s) eligible to use sparse tactics: "
        f"{', '.join(eligible)}",
        f"[V] [TRT] {mark}(Sparsity) Chose {len(chosen)} layer(s) using sparse tactics: {', '.join(chosen)}",
    ]


def old_lists(eligible, chosen):
    return [
        f"[I] [TRT] (Sparsity) Layers eligible for sparse math: {', '.join(eligible)}",
        f"[I] [TRT] (Sparsity) TRT inference plan picked sparse implementation for layers: {', '.join(chosen)}",
    ]


def causes(report):
    return [problem.cause for problem in report.diagnosis]
