"""A test double of trtexec. It builds nothing.

It follows samples/common/sampleOptions.cpp in TensorRT: `--help` prints a banner and the flags, an unknown flag
is an error, and no shapes may be given for some bounds only. Its layer JSON is synthetic, in TensorRT 10's
format. Environment variables choose its version and make it fail.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

VERSION = int(os.environ.get("DOUBLE_VERSION", "101601"))
FLAGS = {
    *("--onnx", "--saveEngine", "--sparsity", "--minShapes", "--optShapes", "--maxShapes", "--timingCacheFile"),
    *("--exportLayerInfo", "--profilingVerbosity", "--verbose", "--exportProfile", "--noTF32"),
    *(["--fp16", "--int8"] if VERSION < 110000 else []),
    *(["--skipInference"] if VERSION >= 8600 else []),
    *(["--stronglyTyped"] if VERSION >= 9300 else []),
}
SPARSE_TACTIC = "sm80_xmma_sparse_gemm_f16f16_f16f16_f16_tn_n_tilesize128x128x64_sptensor16x8x32"


def main(args):
    print(f"&&&& RUNNING TensorRT.trtexec [TensorRT v{VERSION}] # trtexec {' '.join(args)}", flush=True)
    if args == ["--help"]:
        print("\n".join(f"  {flag}" for flag in sorted(FLAGS)))
        return 0
    options = dict(argument.partition("=")[::2] for argument in args)
    for unknown in options.keys() - FLAGS:
        print(f"[12/25/2026-08:00:00] [E] Unknown option: {unknown}")
        return 1
    if len({"--minShapes", "--optShapes", "--maxShapes"} & options.keys()) not in (0, 3):
        print("[12/25/2026-08:00:00] [E] Must specify only --optShapes or all of --minShapes, --optShapes, --maxShapes")
        return 1
    failure = os.environ.get("DOUBLE_FAILURE")
    if failure == "crash":
        print("[12/25/2026-08:00:00] [E] Error[2]: Assertion failed: last words", flush=True)
        os.kill(os.getpid(), signal.SIGSEGV)
    if failure == "no-gpu":
        print("Cuda failure: CUDA driver version is insufficient for CUDA runtime version")
        return 1
    if failure == "hang":
        Path(os.environ["DOUBLE_PID_FILE"]).write_text(str(os.getpid()))
        time.sleep(600)
    if failure == "silent":
        return 0
    cache = Path(options["--timingCacheFile"])
    cache.write_text((cache.read_text() if cache.exists() else "") + "timed;")
    Path(options["--saveEngine"]).write_text("not an engine")
    tactic = SPARSE_TACTIC if options["--sparsity"] == "enable" else "sm80_xmma_gemm_f16f16_tensor16x8x16"
    layer = {"Name": "proj_myl0_1", "LayerType": "gemm", "TacticName": tactic, "Metadata": "[ONNX Layer: proj/MatMul]"}
    Path(options["--exportLayerInfo"]).write_text(json.dumps({"Layers": [layer]}))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
