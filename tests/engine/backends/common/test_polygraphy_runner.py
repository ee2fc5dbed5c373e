"""The program that times an engine without trtexec, against test doubles of Polygraphy's runner and TensorRT."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import sparsify
from sparsify.engine.backends.common import polygraphy_cli, polygraphy_runner

TRT_DOUBLE = SimpleNamespace(nptype=np.dtype, IProfiler=object)


class RunnerDouble:
    """Has the attributes of polygraphy.backend.trt.TrtRunner that the program uses."""

    def __init__(self, works=True):
        self.engine = SimpleNamespace(get_tensor_dtype=lambda name: "int32")
        self.stream = SimpleNamespace(ptr=7, synchronize=lambda: None)
        self.context = SimpleNamespace(profiler=None, execute_async_v3=self._execute)
        self._works = works

    def infer(self, feeds):
        return {"size": np.array([feeds["a/b:0"].itemsize]), "y": feeds["a/b:0"] * 2}

    def _execute(self, stream):
        for name, ms in (("a", 1.0), ("b", 3.0)) if self.context.profiler else ():
            self.context.profiler.report_layer_time(name, ms)
        return self._works and stream == 7


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    for name in ("_WARM_UP_SECONDS", "_TIMED_SECONDS", "_PROFILED_SECONDS", "_SAMPLE_SECONDS"):
        monkeypatch.setattr(polygraphy_runner, name, 0)
    return polygraphy_cli._saved({"a/b:0": np.array([[1, 2]], np.int64)}, tmp_path)


def test_it_writes_what_the_report_reads(inputs, tmp_path):
    polygraphy_runner.run(RunnerDouble(), TRT_DOUBLE, "time", inputs, tmp_path / "times", tmp_path / "profile")
    report = sparsify.report(tmp_path / "times", tmp_path / "profile")
    assert [(row.name, row.time_ms, row.share) for row in report.layers] == [("a", 1, 0.25), ("b", 3, 0.75)]
    assert report.timing.median_ms > 0


def test_inputs_take_the_engines_types(inputs, tmp_path):
    polygraphy_runner.run(RunnerDouble(), TRT_DOUBLE, "outputs", inputs, tmp_path / "out")
    assert [each["values"] for each in json.loads((tmp_path / "out").read_text())] == [[4], [2, 4]]


def test_a_failed_launch_is_not_timed(inputs, tmp_path):
    with pytest.raises(RuntimeError, match="could not run"):
        polygraphy_runner.run(RunnerDouble(works=False), TRT_DOUBLE, "time", inputs, tmp_path / "times")
