prune model -o out/pruned:
  exit code: 0
  json:
    schema: int
    output: str
    method: str
    model_type: str
    head: str
    layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: list}}
    skipped: {'[]': {name: str, reason: str}}
    drift: {measured_on: str, tokens: int, cosine: float, relative_error: float, agreement: float}
    data: None
    sensitivity: list
    permutation: None
    singular: list
    recovery: None
    notes: {'[]': str}
  files:
    pruned/config.json: written
    pruned/model.safetensors: written
    pruned/sparsify.json:
      schema: 1
      kind: prune
      source: str
      options:
        method: str
        data: None
        columns: {text: None, pair: None, label: None}
        tokenizer: None
        samples: None
        max_length: None
        include: list
        exclude: list
        verdicts: None
        permute: bool
        sensitivity: bool
        keep_dense: int
        recover: bool
        recover_steps: None
        recover_minutes: None
        seed: int
        revision: None
        config: None
      versions: {sparsify: str, torch: str, transformers: str, safetensors: str}
      model_type: str
      head: str
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: list}}
      skipped: {'[]': {name: str, reason: str}}
      drift: {measured_on: str, tokens: int, cosine: float, relative_error: float, agreement: float}
      data: None
      sensitivity: list
      permutation: None
      singular: list
      recovery: None
    pruned/tokenizer.json: written
    pruned/tokenizer_config.json: written
? prune model -o out/pruned --data texts.jsonl --permute --sensitivity --keep-dense 1 --exclude *key --recover
  --recover-steps 2
: exit code: 0
  json:
    schema: int
    output: str
    method: str
    model_type: str
    head: str
    layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: list}}
    skipped: {'[]': {name: str, reason: str}}
    drift: {measured_on: str, tokens: int, cosine: float, relative_error: float, agreement: float}
    data: {source: str, examples: int, tokens: int, added_tokens: int, held_out_tokens: int}
    sensitivity: {'[]': {name: str, share: float}}
    permutation: {residual_order: {'[]': int}, kept_before: float, kept_after: float}
    singular: list
    recovery: {steps: int, resumed_at: int, processes: int, measure: str, before: float, after: float, kept: bool}
    notes: {'[]': str}
  files:
    pruned/config.json: written
    pruned/model.safetensors: written
    pruned/sparsify.json:
      schema: 1
      kind: prune
      source: str
      options:
        method: str
        data: str
        columns: {text: None, pair: None, label: None}
        tokenizer: None
        samples: None
        max_length: None
        include: list
        exclude: {'[]': str}
        verdicts: None
        permute: bool
        sensitivity: bool
        keep_dense: int
        recover: bool
        recover_steps: int
        recover_minutes: None
        seed: int
        revision: None
        config: None
      versions: {sparsify: str, torch: str, transformers: str, safetensors: str}
      model_type: str
      head: str
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: list}}
      skipped: {'[]': {name: str, reason: str}}
      drift: {measured_on: str, tokens: int, cosine: float, relative_error: float, agreement: float}
      data: {source: str, examples: int, tokens: int, added_tokens: int, held_out_tokens: int}
      sensitivity: {'[]': {name: str, share: float}}
      permutation: {residual_order: {'[]': int}, kept_before: float, kept_after: float}
      singular: list
      recovery: {steps: int, resumed_at: int, processes: int, measure: str, before: float, after: float, kept: bool}
    pruned/tokenizer.json: written
    pruned/tokenizer_config.json: written
prune dense.onnx -o out/pruned.onnx:
  exit code: 0
  json:
    schema: int
    output: str
    method: str
    model_type: None
    head: None
    layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
          '[]': str}}}
    skipped: list
    drift: None
    data: None
    sensitivity: list
    permutation: None
    singular: list
    recovery: None
    notes: {'[]': str}
  files:
    pruned.onnx: {inputs: [x FLOAT16 batch sequence 32], outputs: ['y FLOAT16 ? ? ?'], metadata: {}}
    pruned.sparsify.json:
      schema: 1
      kind: prune
      source: str
      options:
        method: str
        data: None
        columns: {text: None, pair: None, label: None}
        tokenizer: None
        samples: None
        max_length: None
        include: list
        exclude: list
        verdicts: None
        permute: bool
        sensitivity: bool
        keep_dense: int
        recover: bool
        recover_steps: None
        recover_minutes: None
        seed: int
        revision: None
        config: None
      versions: {sparsify: str, onnx: str, onnx-graphsurgeon: str}
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
            '[]': str}}}
      skipped: list
check model:
  exit code: 3
  json:
    schema: int
    ok: bool
    layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: list}}
    skipped: {'[]': {name: str, reason: str}}
  files: {}
check run/model.onnx:
  exit code: 0
  json:
    schema: int
    ok: bool
    layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
          '[]': str}}}
    skipped: {'[]': {name: str, reason: str}}
  files: {}
eval run/model.onnx --data dev.jsonl --baseline model --max-drop 100:
  exit code: 0
  json:
    schema: int
    ok: bool
    head: str
    examples: int
    metric: str
    scores: {accuracy: float}
    baseline_scores: {accuracy: float}
    drop: float
    max_drop: float
    drift: {kl: float, agreement: float}
  files: {}
eval model --data texts.jsonl --baseline run/pruned:
  exit code: 0
  json:
    schema: int
    ok: bool
    head: str
    examples: int
    metric: None
    scores: dict
    baseline_scores: dict
    drop: None
    max_drop: None
    drift: {kl: float, agreement: float}
  files: {}
export run/pruned -o out/model.onnx --argmax --tensorrt rtx:
  exit code: 0
  json:
    schema: int
    output: str
    external_data: None
    precision: str
    layout: str
    tensorrt: str
    changes: {'[]': {name: str, count: int, first: {'[]': str}}}
    declined: list
    layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
          '[]': str}}}
    parity: {error: float, tolerance: float, shapes: {'[]': {'[]': int}}}
    notes: {'[]': str}
    inputs: {'[]': str}
    outputs: {'[]': str}
  files:
    model.onnx:
      inputs: [input_ids INT64 batch sequence, attention_mask INT64 batch sequence, token_type_ids INT64 batch
          sequence]
      outputs: ['logits FLOAT16 ? 3', 'predictions INT64 ?']
      metadata: {sparsify.max_sequence: '64'}
    model.sparsify.json:
      schema: 1
      kind: export
      source: str
      options:
        tensorrt: str
        precision: str
        layout: str
        pack_qkv: bool
        split_mlp: bool
        tolerance: None
        plugins: {argmax: bool, sparse_relu: bool, relu_capacity: None}
        data: None
        columns: {text: None, pair: None, label: None}
        tokenizer: None
        samples: None
        max_length: None
        revision: None
        config: None
        argmax: bool
      versions: {sparsify: str, torch: str, transformers: str, onnx: str, onnxscript: str, onnx-graphsurgeon: str,
        onnxruntime: str}
      inputs: {'[]': str}
      outputs: {'[]': str}
      changes: {'[]': {name: str, count: int, first: {'[]': str}}}
      declined: list
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
            '[]': str}}}
      parity: {error: float, tolerance: float, shapes: {'[]': {'[]': int}}}
? rewrite every-key-run/model.onnx -o out/model.onnx --precision int8 --data texts.jsonl --tokenizer model
  --text-column question --samples 16 --tensorrt 10.16
: exit code: 0
  json:
    schema: int
    output: str
    external_data: None
    precision: str
    layout: str
    tensorrt: str
    changes: {'[]': {name: str, count: int, first: {'[]': str}}}
    declined: list
    layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
          '[]': str}}}
    parity: {error: float, tolerance: float, shapes: {'[]': {'[]': int}}}
    notes: {'[]': str}
  files:
    model.onnx:
      inputs: [input_ids INT64 batch sequence, attention_mask INT64 batch sequence, token_type_ids INT64 batch
          sequence]
      outputs: ['logits FLOAT ? 3', 'predictions INT64 ?']
      metadata: {sparsify.max_sequence: '64'}
    model.sparsify.json:
      schema: 1
      kind: rewrite
      source: str
      options:
        tensorrt: str
        precision: str
        layout: str
        pack_qkv: bool
        split_mlp: bool
        tolerance: None
        plugins: {argmax: bool, sparse_relu: bool, relu_capacity: None}
        data: str
        columns: {text: str, pair: None, label: None}
        tokenizer: str
        samples: int
        max_length: None
      versions: {sparsify: str, onnx: str, onnx-graphsurgeon: str, onnxruntime: str}
      changes: {'[]': {name: str, count: int, first: {'[]': str}}}
      declined: list
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
            '[]': str}}}
      parity: {error: float, tolerance: float, shapes: {'[]': {'[]': int}}}
rewrite run/model.onnx -o out/model.onnx --layout conv --tensorrt 8.6:
  exit code: 0
  json:
    schema: int
    output: str
    external_data: None
    precision: str
    layout: str
    tensorrt: str
    changes: {'[]': {name: str, count: int, first: {'[]': str}}}
    declined: list
    layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
          '[]': str}}}
    parity: {error: float, tolerance: float, shapes: {'[]': {'[]': int}}}
    notes: {'[]': str}
  files:
    model.onnx:
      inputs: [input_ids INT64 batch sequence, attention_mask INT64 batch sequence, token_type_ids INT64 batch
          sequence]
      outputs: ['logits FLOAT16 ? 3']
      metadata: {sparsify.max_sequence: '64'}
    model.sparsify.json:
      schema: 1
      kind: rewrite
      source: str
      options:
        tensorrt: str
        precision: str
        layout: str
        pack_qkv: bool
        split_mlp: bool
        tolerance: None
        plugins: {argmax: bool, sparse_relu: bool, relu_capacity: None}
        data: None
        columns: {text: None, pair: None, label: None}
        tokenizer: None
        samples: None
        max_length: None
      versions: {sparsify: str, onnx: str, onnx-graphsurgeon: str, onnxruntime: str}
      changes: {'[]': {name: str, count: int, first: {'[]': str}}}
      declined: list
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
            '[]': str}}}
      parity: {error: float, tolerance: float, shapes: {'[]': {'[]': int}}}
build run/model.onnx -o out/engine --backend trtexec --batch 1,2,4 --seq 16 --triton out/repository -- --noTF32:
  exit code: 0
  json:
    schema: int
    output: str
    plan: str
    backend: str
    version: str
    sparse_weights: bool
    profile:
      min: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
      opt: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
      max: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
    command: str
    notes: {'[]': str}
    timing: {median_ms: float, spread_ms: float, throughput_qps: None}
    parity: {error: float, tolerance: float}
    triton: str
  files:
    engine/build.log: written
    engine/command.txt: written
    engine/layers.json: written
    engine/model.plan: written
    engine/profile.json: written
    engine/sparsify.json:
      schema: 1
      kind: build
      source: str
      options:
        profile:
          min: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
          opt: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
          max: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
        arch: list
        extra_args: {'[]': str}
      versions: {sparsify: str, onnx: str, polygraphy: str}
      backend: str
      tensorrt: str
      gpu: None
      sparse_weights: bool
      command: str
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
            '[]': str}}}
      attention: {'[]': {softmax: str, context: str}}
      timing: {median_ms: float, spread_ms: float, throughput_qps: None}
      parity: {error: float, tolerance: float}
    engine/times.json: written
    engine/timing.cache: written
    repository/model/1/model.plan: written
    repository/model/config.pbtxt: written
    repository/model/sparsify.json: {schema: 1, kind: triton, source: str, options: dict, versions: {sparsify: str}}
build rewritten.onnx -o out/engine --backend trtexec --dry-run:
  exit code: 0
  json:
    schema: int
    output: str
    plan: None
    backend: str
    version: str
    sparse_weights: bool
    profile: {min: {x: {'[]': int}}, opt: {x: {'[]': int}}, max: {x: {'[]': int}}}
    command: str
    notes: list
    timing: None
    parity: None
    triton: None
  files: {}
report every-key-run/engine --baseline run/engine --html out/report.html --markdown out/report.md --csv out/report.csv:
  exit code: 0
  json:
    schema: int
    ok: bool
    headline: str
    summary: {sparse: int, dense: int, undecided: int, unknown: int}
    counts: {is_2_4: int, eligible: int, chosen: int, ran: int}
    diagnosis: list
    layers: {'[]': {name: str, verdict: str, reason: str, tactic: str, time_ms: float, share: float, shape: {
          '[]': int}, is_2_4: bool, eligible: bool, chosen: bool, ran: bool, causes: list, evidence: {'[]': str},
        engine_layer: str, engine_layer_type: str, merged_with: list}}
    build:
      tensorrt: str
      rtx: bool
      gpu: None
      capability: None
      sparsity: str
      precision: str
      workspace_mib: None
      shape: {'[]': int}
      failure: None
    timing: {median_ms: float, spread_ms: float, throughput_qps: None}
    profile:
      total_ms: float
      coverage: float
      gemm_share: float
      sparse_share: float
      best_speedup: float
      summary: str
      layers: {'[]': {name: str, time_ms: float, share: float, verdict: None|str}}
    comparison:
      baseline_ms: float
      time_ms: float
      speedup: float
      noise: float
      outcome: str
      summary: str
      layers: {'[]': {name: str, baseline_verdict: None|str, verdict: str, baseline_ms: None|float, time_ms: float,
          speedup: None|float, outcome: str}}
    attention: {blocks: int, fused: int, unfused: int, unknown: int}
    engine_layers: int
    notes: {'[]': str}
  files: {report.csv: written, report.html: written, report.md: written}
report tuned/variants/dense/engine --require-sparse 1:
  exit code: 3
  json:
    schema: int
    ok: bool
    headline: str
    summary: {sparse: int, dense: int, undecided: int, unknown: int}
    counts: {is_2_4: int, eligible: None, chosen: None, ran: int}
    diagnosis: {'[]': {cause: str, summary: str, advice: str, command: str, layers: {'[]': str}, time_ms: float,
        share: float}}
    layers: {'[]': {name: str, verdict: str, reason: str, tactic: str, time_ms: float, share: float, shape: {
          '[]': int}, is_2_4: bool, eligible: None, chosen: None, ran: bool, causes: {'[]': str}, evidence: {
          '[]': str}, engine_layer: str, engine_layer_type: str, merged_with: list}}
    build:
      tensorrt: str
      rtx: bool
      gpu: None
      capability: None
      sparsity: str
      precision: str
      workspace_mib: None
      shape: {'[]': int}
      failure: None
    timing: {median_ms: float, spread_ms: float, throughput_qps: None}
    profile:
      total_ms: float
      coverage: float
      gemm_share: float
      sparse_share: float
      best_speedup: float
      summary: str
      layers: {'[]': {name: str, time_ms: float, share: float, verdict: str}}
    comparison: None
    attention: {blocks: int, fused: int, unfused: int, unknown: int}
    engine_layers: int
    notes: list
  files: {}
tune rewritten.onnx -o out/tuned --rounds 1:
  exit code: 0
  json:
    schema: int
    output: str
    plan: str
    onnx: str
    winner: str
    sparsity_pays: bool
    dense_model: bool
    headline: str
    backend: str
    variants: {'[]': {name: str, layout: str, split_mlp: bool, sparse: bool, status: str, reason: None|str,
        reused: bool, output_error: None|float, sparse_layers: None|int, timing: {median_ms: float, spread_ms: float,
          throughput_qps: None}, rounds_ms: {'[]': float}, speedup: None|float, outcome: None|str}}
    notes: list
  files:
    tuned/engine/build.log: written
    tuned/engine/command.txt: written
    tuned/engine/layers.json: written
    tuned/engine/model.plan: written
    tuned/engine/profile.json: written
    tuned/engine/sparsify.json:
      schema: 1
      kind: build
      source: str
      options:
        profile: {min: {x: {'[]': int}}, opt: {x: {'[]': int}}, max: {x: {'[]': int}}}
        arch: list
        extra_args: list
      versions: {sparsify: str, onnx: str, polygraphy: str}
      backend: str
      tensorrt: str
      gpu: None
      sparse_weights: bool
      command: str
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
            '[]': str}}}
      attention: list
      timing: {median_ms: float, spread_ms: float, throughput_qps: None}
      parity: {error: float, tolerance: float}
    tuned/engine/times.json: written
    tuned/engine/timing.cache: written
    tuned/report.html: written
    tuned/report.json: written
    tuned/sparsify.json:
      schema: 1
      kind: tune
      source: str
      options: {batch: None, seq: None, min_shapes: None, opt_shapes: None, max_shapes: None, extra_args: list,
        timeout: None, tolerance: None}
      versions: {sparsify: str, onnx: str, polygraphy: str}
      key: str
      winner: str
    tuned/tune.json: written
run recipe.yaml -o out/run:
  exit code: 0
  json:
    schema: int
    ok: bool
    output: str
    plan: str
    reused: list
    stages:
      prune:
        output: str
        method: str
        model_type: str
        head: str
        layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: list}}
        skipped: {'[]': {name: str, reason: str}}
        drift: {measured_on: str, tokens: int, cosine: float, relative_error: float, agreement: float}
        data: {source: str, examples: int, tokens: int, added_tokens: int, held_out_tokens: int}
        sensitivity: list
        permutation: None
        singular: list
        recovery: None
        notes: list
      export:
        output: str
        external_data: None
        precision: str
        layout: str
        tensorrt: str
        changes: list
        declined: list
        layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
              '[]': str}}}
        parity: {error: float, tolerance: float, shapes: {'[]': {'[]': int}}}
        notes: list
        inputs: {'[]': str}
        outputs: {'[]': str}
      eval:
        ok: bool
        head: str
        examples: int
        metric: str
        scores: {accuracy: float}
        baseline_scores: {accuracy: float}
        drop: float
        max_drop: None
        drift: {kl: float, agreement: float}
      build:
        output: str
        plan: str
        backend: str
        version: str
        sparse_weights: bool
        profile:
          min: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
          opt: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
          max: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
        command: str
        notes: list
        timing: {median_ms: float, spread_ms: float, throughput_qps: None}
        parity: {error: float, tolerance: float}
        triton: None
    evaluation:
      ok: bool
      head: str
      examples: int
      metric: str
      scores: {accuracy: float}
      baseline_scores: {accuracy: float}
      drop: float
      max_drop: None
      drift: {kl: float, agreement: float}
    report:
      ok: bool
      headline: str
      summary: {sparse: int, dense: int, undecided: int, unknown: int}
      counts: {is_2_4: int, eligible: int, chosen: int, ran: int}
      diagnosis: list
      layers: {'[]': {name: str, verdict: str, reason: str, tactic: str, time_ms: float, share: float, shape: {
            '[]': int}, is_2_4: bool, eligible: bool, chosen: bool, ran: bool, causes: list, evidence: {'[]': str},
          engine_layer: str, engine_layer_type: str, merged_with: list}}
      build:
        tensorrt: str
        rtx: bool
        gpu: None
        capability: None
        sparsity: str
        precision: str
        workspace_mib: None
        shape: {'[]': int}
        failure: None
      timing: {median_ms: float, spread_ms: float, throughput_qps: None}
      profile:
        total_ms: float
        coverage: float
        gemm_share: float
        sparse_share: float
        best_speedup: float
        summary: str
        layers: {'[]': {name: str, time_ms: float, share: float, verdict: None|str}}
      comparison: None
      attention: {blocks: int, fused: int, unfused: int, unknown: int}
      engine_layers: int
      notes: list
  files:
    run/engine/build.log: written
    run/engine/command.txt: written
    run/engine/layers.json: written
    run/engine/model.plan: written
    run/engine/profile.json: written
    run/engine/sparsify.json:
      schema: 1
      kind: build
      source: str
      options:
        profile:
          min: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
          opt: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
          max: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
        arch: list
        extra_args: list
      versions: {sparsify: str, onnx: str, polygraphy: str}
      backend: str
      tensorrt: str
      gpu: None
      sparse_weights: bool
      command: str
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
            '[]': str}}}
      attention: {'[]': {softmax: str, context: str}}
      timing: {median_ms: float, spread_ms: float, throughput_qps: None}
      parity: {error: float, tolerance: float}
    run/engine/times.json: written
    run/engine/timing.cache: written
    run/eval.json: written
    run/model.onnx:
      inputs: [input_ids INT64 batch sequence, attention_mask INT64 batch sequence, token_type_ids INT64 batch
          sequence]
      outputs: ['logits FLOAT16 ? 3']
      metadata: {sparsify.max_sequence: '64'}
    run/model.sparsify.json:
      schema: 1
      kind: export
      source: str
      options:
        tensorrt: str
        precision: str
        layout: str
        pack_qkv: bool
        split_mlp: bool
        tolerance: None
        plugins: {argmax: bool, sparse_relu: bool, relu_capacity: None}
        data: None
        columns: {text: None, pair: None, label: None}
        tokenizer: None
        samples: None
        max_length: None
        revision: None
        config: None
        argmax: bool
      versions: {sparsify: str, torch: str, transformers: str, onnx: str, onnxscript: str, onnx-graphsurgeon: str,
        onnxruntime: str}
      inputs: {'[]': str}
      outputs: {'[]': str}
      changes: list
      declined: list
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
            '[]': str}}}
      parity: {error: float, tolerance: float, shapes: {'[]': {'[]': int}}}
    run/pruned/config.json: written
    run/pruned/model.safetensors: written
    run/pruned/sparsify.json:
      schema: 1
      kind: prune
      source: str
      options:
        method: str
        data: str
        columns: {text: None, pair: None, label: None}
        tokenizer: None
        samples: None
        max_length: None
        include: list
        exclude: list
        verdicts: None
        permute: bool
        sensitivity: bool
        keep_dense: int
        recover: bool
        recover_steps: None
        recover_minutes: None
        seed: int
        revision: None
        config: None
      versions: {sparsify: str, torch: str, transformers: str, safetensors: str}
      model_type: str
      head: str
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: list}}
      skipped: {'[]': {name: str, reason: str}}
      drift: {measured_on: str, tokens: int, cosine: float, relative_error: float, agreement: float}
      data: {source: str, examples: int, tokens: int, added_tokens: int, held_out_tokens: int}
      sensitivity: list
      permutation: None
      singular: list
      recovery: None
    run/pruned/tokenizer.json: written
    run/pruned/tokenizer_config.json: written
    run/recipe.yaml: written
    run/report.html: written
    run/report.json: written
    run/sparsify.json:
      schema: 1
      kind: run
      source: str
      options: {schema: int, model: str, revision: None, config: None, tokenizer: None, output: str, data: str,
        text_column: None, pair_column: None, label_column: None, max_length: None, samples: None, method: str,
        include: list, exclude: list, permute: bool, sensitivity: bool, keep_dense: int, recover: bool, recover_steps: None,
        recover_minutes: None, seed: int, device: str, precision: str, layout: str, tensorrt: str, pack_qkv: bool,
        split_mlp: bool, argmax: bool, plugins: bool, tolerance: None, eval_data: str, max_drop: None, backend: str,
        batch: None, seq: None, arch: list, require_sparse: None}
      versions: {sparsify: str}
      stages:
        prune:
          inputs: {model: str, data: str, revision: None, text_column: None, pair_column: None, max_length: None,
            samples: None, method: str, include: list, exclude: list, permute: bool, sensitivity: bool, keep_dense: int,
            recover: bool, recover_steps: None, recover_minutes: None, seed: int}
          digest: str
        export:
          inputs: {pruned model: str, precision: str, layout: str, tensorrt: str, pack_qkv: bool, split_mlp: bool,
            argmax: bool, plugins: bool, tolerance: None}
          digest: str
        eval:
          inputs: {model: str, ONNX file: str, eval_data: str, text_column: None, pair_column: None, label_column: None,
            max_length: None}
          digest: str
        build:
          inputs: {ONNX file: str, backend: str, batch: None, seq: None, arch: list, TensorRT version: str,
            GPU: list}
          digest: str
run every-key.yaml -o out/run:
  exit code: 0
  json:
    schema: int
    ok: bool
    output: str
    plan: str
    reused: list
    stages:
      prune:
        output: str
        method: str
        model_type: str
        head: str
        layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: list}}
        skipped: {'[]': {name: str, reason: str}}
        drift: {measured_on: str, tokens: int, cosine: float, relative_error: float, agreement: float}
        data: {source: str, examples: int, tokens: int, added_tokens: int, held_out_tokens: int}
        sensitivity: {'[]': {name: str, share: float}}
        permutation: {residual_order: {'[]': int}, kept_before: float, kept_after: float}
        singular: list
        recovery: {steps: int, resumed_at: int, processes: int, measure: str, before: float, after: float,
          kept: bool}
        notes: {'[]': str}
      export:
        output: str
        external_data: None
        precision: str
        layout: str
        tensorrt: str
        changes: {'[]': {name: str, count: int, first: {'[]': str}}}
        declined: list
        layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
              '[]': str}}}
        parity: {error: float, tolerance: float, shapes: {'[]': {'[]': int}}}
        notes: {'[]': str}
        inputs: {'[]': str}
        outputs: {'[]': str}
      eval:
        ok: bool
        head: str
        examples: int
        metric: str
        scores: {accuracy: float}
        baseline_scores: {accuracy: float}
        drop: float
        max_drop: float
        drift: {kl: float, agreement: float}
      build:
        output: str
        plan: str
        backend: str
        version: str
        sparse_weights: bool
        profile:
          min: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
          opt: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
          max: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
        command: str
        notes: {'[]': str}
        timing: {median_ms: float, spread_ms: float, throughput_qps: None}
        parity: {error: float, tolerance: float}
        triton: None
    evaluation:
      ok: bool
      head: str
      examples: int
      metric: str
      scores: {accuracy: float}
      baseline_scores: {accuracy: float}
      drop: float
      max_drop: float
      drift: {kl: float, agreement: float}
    report:
      ok: bool
      headline: str
      summary: {sparse: int, dense: int, undecided: int, unknown: int}
      counts: {is_2_4: int, eligible: int, chosen: int, ran: int}
      diagnosis: list
      layers: {'[]': {name: str, verdict: str, reason: str, tactic: str, time_ms: float, share: float, shape: {
            '[]': int}, is_2_4: bool, eligible: bool, chosen: bool, ran: bool, causes: list, evidence: {'[]': str},
          engine_layer: str, engine_layer_type: str, merged_with: list}}
      build:
        tensorrt: str
        rtx: bool
        gpu: None
        capability: None
        sparsity: str
        precision: str
        workspace_mib: None
        shape: {'[]': int}
        failure: None
      timing: {median_ms: float, spread_ms: float, throughput_qps: None}
      profile:
        total_ms: float
        coverage: float
        gemm_share: float
        sparse_share: float
        best_speedup: float
        summary: str
        layers: {'[]': {name: str, time_ms: float, share: float, verdict: None|str}}
      comparison: None
      attention: {blocks: int, fused: int, unfused: int, unknown: int}
      engine_layers: int
      notes: {'[]': str}
  files:
    run/engine/build.log: written
    run/engine/command.txt: written
    run/engine/layers.json: written
    run/engine/model.plan: written
    run/engine/profile.json: written
    run/engine/sparsify.json:
      schema: 1
      kind: build
      source: str
      options:
        profile:
          min: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
          opt: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
          max: {input_ids: {'[]': int}, attention_mask: {'[]': int}, token_type_ids: {'[]': int}}
        arch: list
        extra_args: list
      versions: {sparsify: str, onnx: str, polygraphy: str}
      backend: str
      tensorrt: str
      gpu: None
      sparse_weights: bool
      command: str
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
            '[]': str}}}
      attention: {'[]': {softmax: str, context: str}}
      timing: {median_ms: float, spread_ms: float, throughput_qps: None}
      parity: {error: float, tolerance: float}
    run/engine/times.json: written
    run/engine/timing.cache: written
    run/eval.json: written
    run/model.onnx:
      inputs: [input_ids INT64 batch sequence, attention_mask INT64 batch sequence, token_type_ids INT64 batch
          sequence]
      outputs: ['logits FLOAT ? 3', 'predictions INT64 ?']
      metadata: {sparsify.max_sequence: '64'}
    run/model.sparsify.json:
      schema: 1
      kind: export
      source: str
      options:
        tensorrt: str
        precision: str
        layout: str
        pack_qkv: bool
        split_mlp: bool
        tolerance: float
        plugins: {argmax: bool, sparse_relu: bool, relu_capacity: None}
        data: None
        columns: {text: None, pair: None, label: None}
        tokenizer: None
        samples: None
        max_length: None
        revision: None
        config: None
        argmax: bool
      versions: {sparsify: str, torch: str, transformers: str, onnx: str, onnxscript: str, onnx-graphsurgeon: str,
        onnxruntime: str}
      inputs: {'[]': str}
      outputs: {'[]': str}
      changes: {'[]': {name: str, count: int, first: {'[]': str}}}
      declined: list
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: {
            '[]': str}}}
      parity: {error: float, tolerance: float, shapes: {'[]': {'[]': int}}}
    run/pruned/config.json: written
    run/pruned/model.safetensors: written
    run/pruned/sparsify.json:
      schema: 1
      kind: prune
      source: str
      options:
        method: str
        data: str
        columns: {text: str, pair: str, label: None}
        tokenizer: None
        samples: int
        max_length: int
        include: {'[]': str}
        exclude: {'[]': str}
        verdicts: None
        permute: bool
        sensitivity: bool
        keep_dense: int
        recover: bool
        recover_steps: int
        recover_minutes: float
        seed: int
        revision: None
        config: None
      versions: {sparsify: str, torch: str, transformers: str, safetensors: str}
      model_type: str
      head: str
      layers: {'[]': {name: str, role: str, shape: {'[]': int}, dtype: str, is_2_4: bool, reason: str, nodes: list}}
      skipped: {'[]': {name: str, reason: str}}
      drift: {measured_on: str, tokens: int, cosine: float, relative_error: float, agreement: float}
      data: {source: str, examples: int, tokens: int, added_tokens: int, held_out_tokens: int}
      sensitivity: {'[]': {name: str, share: float}}
      permutation: {residual_order: {'[]': int}, kept_before: float, kept_after: float}
      singular: list
      recovery: {steps: int, resumed_at: int, processes: int, measure: str, before: float, after: float, kept: bool}
    run/pruned/tokenizer.json: written
    run/pruned/tokenizer_config.json: written
    run/recipe.yaml: written
    run/report.html: written
    run/report.json: written
    run/sparsify.json:
      schema: 1
      kind: run
      source: str
      options:
        schema: int
        model: str
        revision: None
        config: str
        tokenizer: str
        output: str
        data: str
        text_column: str
        pair_column: str
        label_column: str
        max_length: int
        samples: int
        method: str
        include: {'[]': str}
        exclude: {'[]': str}
        permute: bool
        sensitivity: bool
        keep_dense: int
        recover: bool
        recover_steps: int
        recover_minutes: float
        seed: int
        device: str
        precision: str
        layout: str
        tensorrt: str
        pack_qkv: bool
        split_mlp: bool
        argmax: bool
        plugins: bool
        tolerance: float
        eval_data: str
        max_drop: float
        backend: str
        batch: {'[]': int}
        seq: {'[]': int}
        arch: list
        require_sparse: float
      versions: {sparsify: str}
      stages:
        prune:
          inputs:
            model: str
            data: str
            revision: None
            text_column: str
            pair_column: str
            max_length: int
            samples: int
            method: str
            include: {'[]': str}
            exclude: {'[]': str}
            permute: bool
            sensitivity: bool
            keep_dense: int
            recover: bool
            recover_steps: int
            recover_minutes: float
            seed: int
          digest: str
        export:
          inputs: {pruned model: str, precision: str, layout: str, tensorrt: str, pack_qkv: bool, split_mlp: bool,
            argmax: bool, plugins: bool, tolerance: float}
          digest: str
        eval:
          inputs: {model: str, ONNX file: str, eval_data: str, text_column: str, pair_column: str, label_column: str,
            max_length: int}
          digest: str
        build:
          inputs:
            ONNX file: str
            backend: str
            batch: {'[]': int}
            seq: {'[]': int}
            arch: list
            TensorRT version: str
            GPU: list
          digest: str
doctor:
  exit code: 0
  json:
    schema: int
    versions: {sparsify: str, python: str, torch: str, transformers: str, safetensors: str, onnx: str, onnx-graphsurgeon: str,
      onnxruntime: str, onnxscript: str, polygraphy: str}
    gpus: list
    backends: {'[]': {name: str, available: bool, detail: str}}
    abilities: {'[]': {name: str, available: bool, detail: str}}
    kernels: {'[]': {name: str, available: bool, detail: str}}
  files: {}
check absent.onnx:
  exit code: 2
  json: {schema: int, ok: bool, error: {cause: str, fix: str, exit_code: int}}
  files: {}
