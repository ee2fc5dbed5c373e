# Named entities.
# Pass your own texts with --data (text or tokens), and labelled ones with --eval-data (tokens, tags).
schema: 1
model: dslim/bert-base-NER
data: builtin
batch: [1, 32, 256]
seq: [1, 64, 256]
