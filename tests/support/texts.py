"""Seeded nonsense to calibrate and evaluate tiny models on."""

import json
import random
import string

import torch
import transformers

from tests.support.models import save_tiny


def made_up_pairs(count, seed):
    generator = random.Random(seed)

    def words(fewest, most):
        lengths = [generator.randint(1, 5) for _ in range(generator.randint(fewest, most))]
        return " ".join("".join(generator.choices(string.ascii_lowercase, k=length)) for length in lengths)

    return [{"question": words(2, 4) + "?", "context": words(4, 20) + "."} for _ in range(count)]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def plain_outputs(auto_class, folder, *texts, **options):
    """One unpadded example through plain transformers."""
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(folder), auto_class.from_pretrained(folder)
    with torch.no_grad():
        for each in zip(*texts, strict=True):
            encoded = tokenizer(*each, return_tensors="pt", return_token_type_ids=True, **options)
            yield encoded, model(**encoded)


def save_undecided_classifier(folder):
    """With larger weights than the usual tiny model, which gives every text one label."""
    return save_tiny(folder, head="classification", initializer_range=0.3)


def labelled_by(folder, rows):
    """The rows, with a classifier's own predictions as their labels."""
    sides = [row["question"] for row in rows], [row["context"] for row in rows]
    outputs = plain_outputs(transformers.AutoModelForSequenceClassification, folder, *sides)
    return [row | {"label": int(output.logits.argmax())} for row, (_, output) in zip(rows, outputs, strict=True)]
