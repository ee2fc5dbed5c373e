prune:
  .output: Path
  .method: str
  .model_type: str
  .head: str
  .layers: {'[]': {.name: str, .role: str, .shape: {'[]': int}, .dtype: str, .is_2_4: bool, .reason: str, .nodes: list}}
  .skipped: {'[]': {.name: str, .reason: str}}
  .drift: {.measured_on: str, .tokens: int, .cosine: float, .relative_error: float, .agreement: float}
  .data: {.source: str, .examples: int, .tokens: int, .added_tokens: int, .held_out_tokens: int}
  .sensitivity: {'[]': {.name: str, .share: float}}
  .permutation: {.residual_order: {'[]': int}, .kept_before: float, .kept_after: float}
  .singular: list
  .recovery: {.steps: int, .resumed_at: int, .processes: int, .measure: str, .before: float, .after: float,
    .kept: bool}
  .notes: {'[]': str}
check:
  .ok: bool
  .layers: {'[]': {.name: str, .role: str, .shape: {'[]': int}, .dtype: str, .is_2_4: bool, .reason: str, .nodes: {
        '[]': str}}}
  .skipped: {'[]': {.name: str, .reason: str}}
evaluate:
  .ok: bool
  .head: str
  .examples: int
  .metric: str
  .scores: {accuracy: float}
  .baseline_scores: {accuracy: float}
  .drop: float
  .max_drop: None
  .drift: {kl: float, agreement: float}
export:
  .output: Path
  .external_data: None
  .precision: str
  .layout: str
  .tensorrt: str
  .changes: list
  .declined: list
  .layers: {'[]': {.name: str, .role: str, .shape: {'[]': int}, .dtype: str, .is_2_4: bool, .reason: str, .nodes: {
        '[]': str}}}
  .parity: {.error: float, .tolerance: float, .shapes: {'[]': {'[]': int}}}
  .notes: {'[]': str}
  .inputs: {'[]': str}
  .outputs: {'[]': str}
rewrite:
  .output: Path
  .external_data: None
  .precision: str
  .layout: str
  .tensorrt: str
  .changes: {'[]': {.name: str, .count: int, .first: {'[]': str}}}
  .declined: list
  .layers: {'[]': {.name: str, .role: str, .shape: {'[]': int}, .dtype: str, .is_2_4: bool, .reason: str, .nodes: {
        '[]': str}}}
  .parity: {.error: float, .tolerance: float, .shapes: {'[]': {'[]': int}}}
  .notes: {'[]': str}
build:
  .output: Path
  .plan: Path
  .backend: str
  .version: str
  .sparse_weights: bool
  .profile: {.min: {x: {'[]': int}}, .opt: {x: {'[]': int}}, .max: {x: {'[]': int}}}
  .command: str
  .notes: list
  .timing: {.median_ms: float, .spread_ms: float, .throughput_qps: None}
  .parity: {.error: float, .tolerance: float}
  .triton: None
report:
  .ok: bool
  .headline: str
  .summary: {sparse: int, dense: int, undecided: int, unknown: int}
  .counts: {is_2_4: int, eligible: int, chosen: int, ran: int}
  .diagnosis: list
  .layers: {'[]': {.name: str, .verdict: str, .reason: str, .tactic: str, .time_ms: float, .share: float, .shape: {
        '[]': int}, .is_2_4: bool, .eligible: bool, .chosen: bool, .ran: bool, .causes: list, .evidence: {
        '[]': str}, .engine_layer: str, .engine_layer_type: str, .merged_with: list}}
  .build:
    .tensorrt: str
    .rtx: bool
    .gpu: None
    .capability: None
    .sparsity: str
    .precision: str
    .workspace_mib: None
    .shape: {'[]': int}
    .failure: None
  .timing: {.median_ms: float, .spread_ms: float, .throughput_qps: None}
  .profile:
    .total_ms: float
    .coverage: float
    .gemm_share: float
    .sparse_share: float
    .best_speedup: float
    .summary: str
    .layers: {'[]': {.name: str, .time_ms: float, .share: float, .verdict: None|str}}
  .comparison:
    .baseline_ms: float
    .time_ms: float
    .speedup: float
    .noise: float
    .outcome: str
    .summary: str
    .layers: {'[]': {.name: str, .baseline_verdict: None|str, .verdict: str, .baseline_ms: None|float, .time_ms: float,
        .speedup: None|float, .outcome: str}}
  .attention: {.blocks: int, .fused: int, .unfused: int, .unknown: int}
  .engine_layers: int
  .notes: {'[]': str}
tune:
  .output: Path
  .plan: Path
  .onnx: Path
  .winner: str
  .sparsity_pays: bool
  .dense_model: bool
  .headline: str
  .backend: str
  .variants: {'[]': {.name: str, .layout: str, .split_mlp: bool, .sparse: bool, .status: str, .reason: None|str,
      .reused: bool, .output_error: None|float, .sparse_layers: None|int, .timing: {.median_ms: float, .spread_ms: float,
        .throughput_qps: None}, .rounds_ms: {'[]': float}, .speedup: None|float, .outcome: None|str}}
  .notes: list
run:
  .ok: bool
  .output: Path
  .plan: Path
  .reused: {'[]': str}
  .stages: dict
  .evaluation:
    .ok: bool
    .head: str
    .examples: int
    .metric: str
    .scores: {accuracy: float}
    .baseline_scores: {accuracy: float}
    .drop: float
    .max_drop: None
    .drift: {kl: float, agreement: float}
  .report:
    .ok: bool
    .headline: str
    .summary: {sparse: int, dense: int, undecided: int, unknown: int}
    .counts: {is_2_4: int, eligible: int, chosen: int, ran: int}
    .diagnosis: list
    .layers: {'[]': {.name: str, .verdict: str, .reason: str, .tactic: str, .time_ms: float, .share: float,
        .shape: {'[]': int}, .is_2_4: bool, .eligible: bool, .chosen: bool, .ran: bool, .causes: list, .evidence: {
          '[]': str}, .engine_layer: str, .engine_layer_type: str, .merged_with: list}}
    .build:
      .tensorrt: str
      .rtx: bool
      .gpu: None
      .capability: None
      .sparsity: str
      .precision: str
      .workspace_mib: None
      .shape: {'[]': int}
      .failure: None
    .timing: {.median_ms: float, .spread_ms: float, .throughput_qps: None}
    .profile:
      .total_ms: float
      .coverage: float
      .gemm_share: float
      .sparse_share: float
      .best_speedup: float
      .summary: str
      .layers: {'[]': {.name: str, .time_ms: float, .share: float, .verdict: None|str}}
    .comparison: None
    .attention: {.blocks: int, .fused: int, .unfused: int, .unknown: int}
    .engine_layers: int
    .notes: list
doctor:
  .versions: {sparsify: str, python: str, torch: str, transformers: str, safetensors: str, onnx: str, onnx-graphsurgeon: str,
    onnxruntime: str, onnxscript: str, polygraphy: str}
  .gpus: list
  .backends: {'[]': {.name: str, .available: bool, .detail: str}}
  .abilities: {'[]': {.name: str, .available: bool, .detail: str}}
  .kernels: {'[]': {.name: str, .available: bool, .detail: str}}
