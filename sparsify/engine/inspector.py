"""Writes an engine's layers as JSON. Run as a child process, on a GPU: `python -m ... PLAN OUT.json`."""

import sys
from pathlib import Path


def main(plan: str, output: str) -> None:
    import tensorrt
    from polygraphy.backend.trt import engine_from_bytes

    engine = engine_from_bytes(Path(plan).read_bytes())
    layers = engine.create_engine_inspector().get_engine_information(tensorrt.LayerInformationFormat.JSON)
    Path(output).write_text(layers, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
