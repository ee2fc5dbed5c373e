sparsify:
  arguments: []
  flags: {--version: switch}
sparsify run:
  arguments: [required value]
  flags: {--output: value, -o: value, --model: value, --data: value, --eval-data: value, --trust-remote-code: switch,
    --force: switch, --json: switch}
sparsify prune:
  arguments: [required value]
  flags: {--output: required value, -o: required value, --method: value, --data: value, --text-column: value, --pair-column: value,
    --tokenizer: value, --config: value, --samples: value, --max-length: value, --include: values, --exclude: values,
    --only-sparse-in: value, --permute: switch, --sensitivity: switch, --keep-dense: value, --recover: switch, --recover-steps: value,
    --recover-minutes: value, --seed: value, --device: value, --revision: value, --trust-remote-code: switch, --force: switch,
    --json: switch}
sparsify eval:
  arguments: [required value]
  flags: {--data: required value, --baseline: value, --max-drop: value, --text-column: value, --pair-column: value,
    --label-column: value, --tokenizer: value, --config: value, --samples: value, --max-length: value, --device: value,
    --trust-remote-code: switch, --json: switch}
sparsify check:
  arguments: [required value]
  flags: {--include: values, --exclude: values, --only-sparse-in: value, --revision: value, --config: value, --json: switch}
sparsify export:
  arguments: [required value]
  flags: {--output: required value, -o: required value, --argmax: switch, --precision: value, --layout: value, --tensorrt: value,
    --pack-qkv: switch, --no-pack-qkv: off switch, --split-mlp: switch, --plugins: switch, --sparse-relu: switch,
    --relu-capacity: value, --tolerance: value, --data: value, --text-column: value, --pair-column: value, --tokenizer: value,
    --samples: value, --max-length: value, --config: value, --revision: value, --trust-remote-code: switch, --force: switch,
    --json: switch}
sparsify rewrite:
  arguments: [required value]
  flags: {--output: required value, -o: required value, --precision: value, --layout: value, --tensorrt: value,
    --pack-qkv: switch, --no-pack-qkv: off switch, --split-mlp: switch, --plugins: switch, --sparse-relu: switch,
    --relu-capacity: value, --tolerance: value, --data: value, --text-column: value, --pair-column: value, --tokenizer: value,
    --samples: value, --max-length: value, --force: switch, --json: switch}
sparsify build:
  arguments: [required value, values]
  flags: {--output: required value, -o: required value, --backend: value, --tensorrt: value, --batch: value, --seq: value,
    --min-shapes: value, --opt-shapes: value, --max-shapes: value, --arch: values, --timing-cache: value, --sparse: switch,
    --no-sparse: off switch, --measure: switch, --no-measure: off switch, --tolerance: value, --timeout: value,
    --triton: value, --dry-run: switch, --force: switch, --json: switch}
sparsify tune:
  arguments: [required value, values]
  flags: {--output: required value, -o: required value, --backend: value, --batch: value, --seq: value, --min-shapes: value,
    --opt-shapes: value, --max-shapes: value, --rounds: value, --tolerance: value, --timeout: value, --force: switch,
    --json: switch}
sparsify report:
  arguments: [required values]
  flags: {--onnx: value, --baseline: values, --profile: value, --html: value, --markdown: value, --csv: value, --all: switch,
    --require-sparse: value, --force: switch, --json: switch}
sparsify bench:
  arguments: [required value]
  flags: {--device: value, --threads: value, --model: value, --sizes: value, --precision: value, --plot: value,
    --force: switch, --json: switch}
sparsify doctor:
  arguments: []
  flags: {--json: switch}
sparsify plugins build:
  arguments: []
  flags: {--output: value, -o: value, --include: value, --arch: values, --force: switch, --json: switch}
