"""A training script in apex's style, for two processes under DDP. Each saves its weights in the folder given."""

import sys

import torch
from torch import distributed

from sparsify.asp import ASP
from tests.support.models import tiny_model

if __name__ == "__main__":
    distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(tiny_model(head="token-classification"))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    ASP.prune_trained_model(model, optimizer)
    torch.manual_seed(distributed.get_rank())
    for _ in range(3):
        model(torch.randint(64, (2, 8)), labels=torch.randint(3, (2, 8))).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.save(model.module.state_dict(), f"{sys.argv[1]}/{distributed.get_rank()}.pt")
    distributed.destroy_process_group()
