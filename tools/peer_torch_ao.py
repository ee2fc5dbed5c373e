"""The peer of `sparsify prune --method asp`: the same job with torch.ao. Usage: MODEL OUTPUT."""

import sys

import torch
import transformers
from torch.ao.pruning import WeightNormSparsifier


def main(source: str, output: str) -> None:
    config = transformers.AutoConfig.from_pretrained(source)
    model = getattr(transformers, config.architectures[0]).from_pretrained(source)
    targets = [
        {"tensor_fqn": f"{name}.weight"}
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear) and ".layer." in name
    ]
    sparsifier = WeightNormSparsifier(sparsity_level=1.0, sparse_block_shape=(1, 4), zeros_per_block=2)
    sparsifier.prepare(model, targets)
    sparsifier.step()
    sparsifier.squash_mask()
    model.save_pretrained(output)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
