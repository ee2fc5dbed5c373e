model: model
data: texts.jsonl
eval_data: dev.jsonl
backend: trtexec
