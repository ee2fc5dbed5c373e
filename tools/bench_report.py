"""Reads synthetic verbose logs of 50, 100 and 200 MB, beside a Python loop that only counts their lines.

Exits 1 if the report takes 200 MB of memory, or if its time grows faster than the log.
"""

import argparse
import sys
import tempfile
import textwrap
from pathlib import Path

from measure import Cost, installed, measure, median

_SIZES_MB = (50, 100, 200)
_MOST_MB = 200
_MOST_GROWTH = 1.25  # of the time for a megabyte, from the smallest log to the largest
_COUNT = "import sys; print(sum(1 for _ in open(sys.argv[1], errors='replace')))"
_STAMP = "[12/25/2026-08:00:00] [V] [TRT]"
_KERNEL = "sm80_xmma_gemm_f16f16_f16f16_f16_tn_n_tilesize128x128x32_stage4_warpsize2x2x1_tensor16x8x16"


def write_log(path: Path, megabytes: int, mangled: bool) -> None:
    """Every tactic has its own id, and every layer is eligible: the most that a reader must remember."""
    prefix = "2026-12-25T08:00:00.1234567Z " if mangled else ""
    with path.open("w") as file:

        def line(text: str) -> None:
            rows = textwrap.wrap(text, 120) if mangled and len(text) > 120 else [text]
            file.writelines(f"{prefix}{row}\n" for row in rows)

        line("&&&& RUNNING TensorRT.trtexec [TensorRT v101601] # trtexec --sparsity=enable --verbose")
        layer = 0
        while file.tell() < megabytes * 10**6:
            layer += 1
            for tactic in range(400):
                line(f"{_STAMP} Tactic Name: {_KERNEL} Tactic: 0x{1 << 63 | layer << 9 | tactic:x} Time: 0.0129")
                line(f"{_STAMP} *************** Autotuning format combination: Half(98304,768,1) ***************")
            line(f"{_STAMP} (foreignNode) (Sparsity) Found 1 layer(s) eligible to use sparse tactics: MatMul_{layer}")
            line(f"{_STAMP} (foreignNode) (Sparsity) Chose 0 layer(s) using sparse tactics:")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "build.log")
        for mangled in (False, True):
            costs: dict[int, Cost] = {}
            for size in _SIZES_MB:
                write_log(path, size, mangled)
                commands = [installed("sparsify"), "report", str(path)], [sys.executable, "-c", _COUNT, str(path)]
                ours, peer = (median([measure(command) for _ in range(repeats)]) for command in commands)
                costs[size] = ours
                print(
                    f"{size} MB, {'prefixed and wrapped' if mangled else 'as written'}: {ours.seconds:.1f} s, "
                    f"{ours.peak_mb:.0f} MB; {ours.seconds / peer.seconds:.0f} times the time of counting lines",
                    flush=True,
                )
            first, *_, last = (cost.seconds / size for size, cost in costs.items())
            missed |= last > _MOST_GROWTH * first or max(cost.peak_mb for cost in costs.values()) >= _MOST_MB
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
