# Sentence embeddings.
# Pass your own texts with --data (text), and labelled ones with --eval-data (text, text_pair, score).
schema: 1
model: sentence-transformers/all-MiniLM-L6-v2
data: builtin
recover: true
batch: [1, 32, 256]
seq: [1, 64, 256]
