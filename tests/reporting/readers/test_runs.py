"""How runs end, and logs of several. The samples are synthetic."""

import pytest

import sparsify
from tests.support.reports import causes, lists, run_text, text_file

STARTED = "[TRT] [I] Opset version: 18\n"
BUILT = "[TRT] [I] Engine generation completed in 2 seconds.\n"


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        (run_text(ending=None) + "trtexec: a.cpp:1: f(): Assertion `n > 0' failed.\n", "Assertion `n > 0'"),
        (run_text("[I] Engine built in 1 sec.", ending=None) + "Segmentation fault (core dumped)\n", "Segmentation"),
        (run_text("[E] Error[2]: no memory", ending=None), "no memory"),
        (STARTED + "[TRT] [E] 4: no profile\nTraceback (most recent call last):\nValueError: none\n", "no profile"),
        (STARTED + "Traceback (most recent call last):\nRuntimeError: no engine\n", "no engine"),
        ("[TensorRT] ERROR: Network must have an output\n", "must have an output"),
        (STARTED + BUILT + "[TRT] [E] ModelImporter.cpp:9: bad node\n", "bad node"),
        (run_text("[E] one tactic", *lists(["a"], []), "[E] the end", ending="FAILED"), "the end"),
        (STARTED + "[TRT] [E] one tactic failed\n" + BUILT, None),
        (STARTED + BUILT + "FileNotFoundError: plots/\n", None),
        (STARTED + "[TRT] [W] Skipping tactic: Assertion `x' failed\n", None),
        (run_text("[E] one tactic failed") + "RuntimeError: the upload failed\n", None),
        ("ImportError: of an earlier step\n" + STARTED, None),
        (run_text("[I] Sparsity: Enabled", ending=None), None),
    ],
)
def test_a_failure_is_seen_without_trtexecs_word(cli, tmp_path, text, failure):
    log = text_file(tmp_path, text)
    assert ("failed_build" in causes(sparsify.report(log))) == bool(failure)
    assert not failure or failure in " ".join(cli("report", log).out.split())


def timed(flags, ms):
    return run_text(f"[I] GPU Compute Time: min = 1 ms, median = {ms} ms", flags=flags)


@pytest.mark.parametrize("flags", ["--onnx=m{}.onnx", "--loadEngine=m{}/x.plan", "--loadEngine=x.plan --streams={}"])
def test_a_note_says_which_of_several_runs_is_shown(tmp_path, flags):
    result = sparsify.report(text_file(tmp_path, "".join(timed(flags.format(n), n) for n in range(1, 6))))
    (note,) = result.notes
    assert "5 trtexec runs" in note and note.endswith(f"run 5: trtexec {flags.format(5)}")
    assert result.timing.median_ms == 5


@pytest.mark.parametrize(
    ("saved", "is_one"), [("--saveEngine=/w/a/x.plan", True), ("--saveEngine=b/x.plan", False), ("", False)]
)
def test_a_run_joins_only_the_build_whose_plan_it_loads(tmp_path, saved, is_one):
    text = run_text(*lists(["a"], ["a"]), flags=f"--onnx=x.onnx {saved}") + timed("--loadEngine=./a/x.plan", 2)
    result = sparsify.report(text_file(tmp_path, text))
    assert (len(result.layers), "runs 1 to 2" in result.notes[0]) == (is_one, is_one)
