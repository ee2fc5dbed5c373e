"""The results of `build` and `tune`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sparsify.cli.terminal import say, say_wrapped, table
from sparsify.cli.views.parts import show_notes
from sparsify.core.progress import log
from sparsify.reporting.formatting import dimensions, format_ms, format_speedup

if TYPE_CHECKING:
    from sparsify.engine.builder import BuildResult
    from sparsify.tuning.tuner import TuneResult


def show_build(result: BuildResult) -> None:
    if result.plan is None:
        # The back ends do not make their output folder.
        for note in (*result.notes, f"Make the folder {result.output.name} before you run the command."):
            log.info("Note: %s", note)
        print(result.command)
        return
    state = "on" if result.sparse_weights else "off"
    say(f"Built with {result.backend} {result.version or '(version unknown)'}, sparse weights {state}.")
    bounds = result.profile.min, result.profile.opt, result.profile.max
    if result.profile.opt:
        table(["input", "min", "opt", "max"], ([name, *(dimensions(x[name]) for x in bounds)] for name in bounds[0]))
    if result.timing:
        say(f"Median {result.timing.median_ms:.4g} ms at the opt shapes, spread {result.timing.spread_ms:.2g} ms.")
    if check := result.parity:
        say(
            f"The outputs match ONNX Runtime's within {check.error:.2g} of their range; the limit is {check.tolerance}."
        )
    show_notes(result.notes)
    say(f"Wrote {result.plan}")
    if result.triton:
        say(f"Wrote {result.triton}, for tritonserver --model-repository={result.triton.parent}")


def show_tune(result: TuneResult) -> None:
    table(
        ["variant", "ms", "spread", "speed", "against dense", "sparse layers"],
        (
            [
                variant.name,
                *(format_ms(getattr(variant.timing, key, None)) for key in ("median_ms", "spread_ms")),
                format_speedup(variant.speedup),
                variant.outcome or ("-" if variant.timing else variant.status),
                "-" if variant.sparse_layers is None else variant.sparse_layers,
            ]
            for variant in result.variants
        ),
    )
    say()
    for variant in result.variants:
        if variant.reason:
            say_wrapped(variant.reason, f"{variant.name} {variant.status}: ")
    say_wrapped(result.headline)
    show_notes(result.notes)
    say(f"Kept {result.winner} as {result.plan}")
    say(f"Its report is {result.output / 'report.html'}")
