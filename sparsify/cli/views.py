"""Each command's result, for a person to read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sparsify.cli.terminal import say, table
from sparsify.core.errors import name_some

if TYPE_CHECKING:
    from sparsify.checking import CheckResult
    from sparsify.core.layers import Skipped
    from sparsify.diagnostics import DoctorResult
    from sparsify.engine.builder import BuildResult
    from sparsify.engine.plugins import PluginsResult
    from sparsify.evaluation.evaluator import EvalResult
    from sparsify.exporting.exporter import ExportResult
    from sparsify.ops.benchmarks import BenchResult
    from sparsify.pipeline.runner import RunResult
    from sparsify.pipeline.stages import StageResult
    from sparsify.pruning.pruner import PruneResult
    from sparsify.reporting.reporter import ReportResult
    from sparsify.reporting.verdicts import Row
    from sparsify.rewriting.rewriter import RewriteResult


def show_prune(result: PruneResult) -> None:
    model = f" ({result.model_type}, {result.head})" if result.model_type else ""
    say(f"Pruned {len(result.layers)} layers to 2:4 with {result.method}{model}.")
    if data := result.data:
        added = f", and {data.added_tokens} tokens of built-in and reworded text" if data.added_tokens else ""
        say(f"Data: {data.examples} texts ({data.tokens} tokens) from {data.source}{added}.")
    if result.sensitivity:
        table(["layer", "share of the estimated damage"], ([x.name, f"{x.share:.2%}"] for x in result.sensitivity))
    _show_skipped(result.skipped)
    if order := result.permutation:
        say(f"Permuted: 2:4 keeps {order.kept_after:.2%} of the weights' scores, up from {order.kept_before:.2%}.")
    if done := result.recovery:
        change = f"{done.measure} on held-out texts {done.before:.4g} -> {done.after:.4g}"
        say(f"Recovery: {done.steps} steps; {change}.")
    if drift := result.drift:
        agreement = "" if drift.agreement is None else f"; {drift.agreement:.0%} of top predictions unchanged"
        say(
            f"Drift from the dense model on {drift.measured_on} ({drift.tokens} tokens): hidden-state cosine "
            f"{drift.cosine:.3f}, relative error {drift.relative_error:.3f}{agreement}."
        )
    _show_notes(result.notes)
    say(f"Wrote {result.output}")


def show_check(result: CheckResult) -> None:
    failing = [layer for layer in result.layers if not layer.is_2_4]
    if failing:
        table(["not 2:4", "shape", "reason"], ([x.name, _shape(x.shape), x.reason] for x in failing))
    _show_skipped(result.skipped)
    if not result.layers:
        say("FAILED: there is no prunable weight to check.")
        return
    counts = f"{len(result.layers) - len(failing)} of {len(result.layers)} prunable weights are 2:4."
    say(f"OK: {counts}" if result.ok else f"FAILED: {counts} Prune the rest, or --exclude those meant to stay dense.")


def show_eval(result: EvalResult) -> None:
    say(f"Evaluated on {result.examples} examples ({result.head}).")
    if result.baseline_scores:
        pairs = ((name, value, result.baseline_scores[name]) for name, value in result.scores.items())
        rows = ([name, f"{ours:.2f}", f"{theirs:.2f}", f"{ours - theirs:+.2f}"] for name, ours, theirs in pairs)
        table(["metric", "model", "baseline", "change"], rows)
    elif result.scores:
        table(["metric", "model"], ([name, f"{value:.2f}"] for name, value in result.scores.items()))
    else:
        say("The data has no labels for this task, so there is no score.")
    if result.drift:
        say("Against the baseline: " + ", ".join(f"{name} {value:.4g}" for name, value in result.drift.items()) + ".")
    if not result.ok:
        say(f"FAILED: {result.metric} is {result.drop:.2f} worse than the baseline's; {result.max_drop:g} is allowed.")


def show_export(result: ExportResult) -> None:
    say(f"Exported in {result.precision}: {', '.join(result.inputs)} -> {', '.join(result.outputs)}.")
    _show_graph(result, "torch")


def show_rewrite(result: RewriteResult) -> None:
    say(f"Rewritten in {result.precision}, in the {result.layout} layout, for --tensorrt {result.tensorrt}.")
    _show_graph(result, "the original")


def _show_graph(result: ExportResult | RewriteResult, standard: str) -> None:
    if result.changes:
        table(["pass", "changes", "the first"], ([x.name, x.count, "".join(x.first[:1])] for x in result.changes))
    by_reason: dict[str, list[str]] = {}
    for each in result.declined:
        by_reason.setdefault(each.reason, []).append(each.name)
    if by_reason:
        table(["declined", "reason"], ([name_some(names, 2), reason] for reason, names in by_reason.items()))
    encoder = [layer for layer in result.layers if layer.role == "encoder"]
    parity = result.parity
    say(f"Valid and finite; {sum(layer.is_2_4 for layer in encoder)} of {len(encoder)} encoder weights are 2:4.")
    say(
        f"Largest error against {standard}: {parity.error:.1e} of the output's range (limit {parity.tolerance:g}), "
        f"on batches of {', '.join(map(_shape, parity.shapes))}."
    )
    _show_notes(result.notes)
    say(f"Wrote {result.output}" + (f" and {result.external_data.name}" if result.external_data else ""))


def show_build(result: BuildResult) -> None:
    if result.plan is None:
        say(result.command)
        return
    state = "on" if result.sparse_weights else "off"
    say(f"Built with {result.backend} {result.version or '(version unknown)'}, sparse weights {state}.")
    bounds = result.profile.min, result.profile.opt, result.profile.max
    if result.profile.opt:
        table(["input", "min", "opt", "max"], ([name, *(_shape(x[name]) for x in bounds)] for name in bounds[0]))
    _show_notes(result.notes)
    say(f"Wrote {result.plan}")


def show_report(result: ReportResult) -> None:
    rows = result.layers
    reasons = {reason: index for index, reason in enumerate(dict.fromkeys(row.reason for row in rows), 1)}
    # Engine layers' own names run to hundreds of characters. They are in --json.
    homes = {name: index for index, name in enumerate(dict.fromkeys(row.engine_layer for row in rows), 1)}
    columns: dict[str, list[str | None]] = {
        "layer": [row.name for row in rows],
        "shape": [_shape(row.shape) if row.shape else None for row in rows],
        "2:4": [None if row.is_2_4 is None else "yes" if row.is_2_4 else "no" for row in rows],
        "engine layer": [_engine_layer(row, homes[row.engine_layer]) for row in rows],
        "tactic": [row.tactic for row in rows],
        "ms": [None if row.time_ms is None else f"{row.time_ms:.3f}" for row in rows],
        "verdict": [row.verdict for row in rows],
        "why": [f"[{reasons[row.reason]}]" for row in rows],
    }
    shown = {header: [cell or "-" for cell in cells] for header, cells in columns.items() if any(cells)}
    if rows:
        table(list(shown), zip(*shown.values(), strict=True))
        say()
        for reason, index in reasons.items():
            say(f"[{index}] {reason}")
        say()
        say(f"{len(rows)} layers: " + ", ".join(f"{n} {verdict}" for verdict, n in result.summary.items() if n) + ".")
    if (attention := result.attention) and attention.blocks:
        unknown = f"; no evidence for {attention.unknown}" if attention.unknown else ""
        say(f"Attention is fused in {attention.fused} of {attention.blocks} blocks{unknown}.")
    if result.engine_layers:
        say(f"The engine has {result.engine_layers} layers.")
    _show_notes(result.notes)
    if not result.ok:
        say(f"FAILED: {result.summary['sparse']} of {len(rows)} layers are known to be sparse, fewer than required.")


def show_stage(result: StageResult) -> None:
    views = {"PruneResult": show_prune, "ExportResult": show_export, "EvalResult": show_eval, "BuildResult": show_build}
    views[type(result).__name__](result)  # type: ignore[operator]
    say()


def show_run(result: RunResult) -> None:
    if result.evaluation and "eval" in result.reused:
        show_stage(result.evaluation)
    show_report(result.report)
    say(f"The engine is {result.plan}")


def show_bench(result: BenchResult) -> None:
    say(f"{result.kernel} on {result.device}, with {result.threads} threads. A ratio above 1 is in our favour.")
    rows = []
    for x in result.rows:
        target = "" if x.target is None else f"{x.target:g}, {'met' if x.ratio >= x.target else 'MISSED'}"
        rows.append([x.case, f"{x.ours:.3f} {x.unit}", x.peer, f"{x.theirs:.3f} {x.unit}", f"{x.ratio:.2f}", target])
    table(["case", "ours", "peer", "its", "ratio", "target"], rows)


def show_plugins(result: PluginsResult) -> None:
    say(f"Built for TensorRT {result.tensorrt} ({result.headers}) and {', '.join(result.architectures)}.")
    _show_notes(result.notes)
    say(f"Wrote {result.library}")


def show_doctor(result: DoctorResult) -> None:
    say(", ".join(f"{name} {version or 'missing'}" for name, version in result.versions.items()))
    gpus = [f"{gpu.name} (compute capability {gpu.capability[0]}.{gpu.capability[1]})" for gpu in result.gpus]
    say(f"GPU: {', '.join(gpus) or 'none found'}")
    for title, findings in (
        ("back end", result.backends),
        ("kernels", result.kernels),
        ("this machine can", result.abilities),
    ):
        say()
        table([title, "", ""], ([x.name, "yes" if x.available else "no", x.detail] for x in findings))


def _engine_layer(row: Row, number: int) -> str | None:
    if row.engine_layer is None:
        return None
    merged = f", {len(row.merged_with) + 1} merged" if row.merged_with else ""
    return f"#{number} {row.engine_layer_type or ''}".strip() + merged


def _show_skipped(skipped: list[Skipped]) -> None:
    if skipped:
        table(["skipped", "reason"], ([layer.name, layer.reason] for layer in skipped))


def _show_notes(notes: list[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


def _shape(dims: tuple[int, ...]) -> str:
    return "x".join(map(str, dims))
