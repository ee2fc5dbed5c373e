# A ModernBERT embedder.
# Pass your own queries and documents with --data (text), and scored pairs with --eval-data (text, text_pair, score).
schema: 1
model: ibm-granite/granite-embedding-small-english-r2
data: builtin
batch: [1, 32, 128]
seq: [1, 256, 512]
