# A small embedding model through every stage. It needs no GPU and no data of your own.
schema: 1
model: sentence-transformers/all-MiniLM-L6-v2
data: builtin
precision: fp16
backend: auto
batch: [1, 32, 256]
seq: [1, 128, 384]
