"""Writes an engine's layers as JSON. It runs in a child process, on a GPU."""

from pathlib import Path


def main(plan: str, output: str) -> None:
    import tensorrt
    from polygraphy.backend.trt import engine_from_bytes

    engine = engine_from_bytes(Path(plan).read_bytes())
    layers = engine.create_engine_inspector().get_engine_information(tensorrt.LayerInformationFormat.JSON)
    Path(output).write_text(layers, encoding="utf-8")
