"""A checkpoint or an ONNX file, as something that gives transformers' outputs for a batch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch

from sparsify.core.errors import InputError, SparsifyError, first_line
from sparsify.core.progress import log
from sparsify.data.batches import Batch
from sparsify.graph.analysis.inputs import TextInputs
from sparsify.graph.analysis.linears import find_linears
from sparsify.graph.files.onnx_file import OnnxFile
from sparsify.graph.runtime import open_session
from sparsify.models.checkpoint import Checkpoint
from sparsify.models.files import config_in
from sparsify.models.loading import input_names, load_model, max_sequence, task_of
from sparsify.models.task import Task, read_task

_HIDDEN_NAMES = ("last_hidden_state", "token_embeddings")


@dataclass(frozen=True)
class Limits:
    positions: int
    vocabulary: int | None
    token_types: int


class Subject(Protocol):
    task: Task
    limits: Limits

    def __call__(self, batch: Batch) -> dict[str, torch.Tensor]: ...


class CheckpointSubject:
    def __init__(self, checkpoint: Checkpoint, device: torch.device, trust_remote_code: bool) -> None:
        self._model = model = load_model(checkpoint, trust_remote_code).to(device)
        self._names = input_names(checkpoint, model)
        self.task = task_of(checkpoint, model)
        vocabulary, types = model.get_input_embeddings().num_embeddings, getattr(model.config, "type_vocab_size", 1)
        self.limits = Limits(max_sequence(checkpoint, model), vocabulary, types)

    def __call__(self, batch: Batch) -> dict[str, torch.Tensor]:
        return dict(self._model(**batch.inputs_for(self._names)))


class OnnxSubject:
    def __init__(self, path: Path, folder: Path, vocabulary: int, pad_id: int) -> None:
        """`folder` is the tokenizer's. Its config, if it has one, names the labels and the pooling."""
        self._path, self._pad_id = path, pad_id
        file = OnnxFile(path)
        self._inputs, positions = TextInputs(file.graph), file.max_sequence
        bf16 = any(linear.dtype == "bfloat16" for linear in find_linears(file.graph)[0])
        del file
        if bf16:
            log.warning("ONNX Runtime has no bf16 on a CPU, so %s runs in fp32 with its bf16 weights.", path.name)
        try:
            self._session = open_session(path, bf16)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"ONNX Runtime cannot load {path} ({first_line(error)}).", "Export it again.") from error
        self._outputs, head, labels = self._read_outputs(vocabulary)
        config = config_in(folder)
        self.task = read_task(folder, config, head, labels)
        self.limits = Limits(self._inputs.longest(positions), self._inputs.vocabulary, self._inputs.token_types)

    def _read_outputs(self, vocabulary: int) -> tuple[dict[str, str], str, int]:
        """The graph's output for each of transformers' names, the head, and the number of labels."""
        shapes = {output.name: output.shape for output in self._session.get_outputs()}
        if {"start_logits", "end_logits"} <= shapes.keys():
            return {name: name for name in ("start_logits", "end_logits")}, "question-answering", 0
        if len(shape := shapes.get("logits", ())) in (2, 3) and isinstance(shape[-1], int):
            per_token = "masked-lm" if shape[-1] >= vocabulary else "token-classification"
            return {"logits": "logits"}, "classification" if len(shape) == 2 else per_token, shape[-1]
        if hidden := next((name for name in _HIDDEN_NAMES if name in shapes), None):
            return {"last_hidden_state": hidden}, "encoder", 0
        raise InputError(
            f"The outputs of {self._path} ({', '.join(shapes)}) do not tell its task.",
            "`eval` needs logits, start_logits and end_logits, or last_hidden_state.",
        )

    def __call__(self, batch: Batch) -> dict[str, torch.Tensor]:
        rows, width = batch.real.shape
        runs = self._inputs.feeds({name: x.cpu().numpy() for name, x in batch.inputs.items()}, self._pad_id)
        try:
            parts = [self._session.run(list(self._outputs.values()), feeds) for feeds, _ in runs]
        except Exception as error:
            raise SparsifyError(
                f"ONNX Runtime cannot run {self._path} ({first_line(error)}).", "Check the tokenizer and --max-length."
            ) from error
        outputs = {}
        for name, pieces in zip(self._outputs, zip(*parts, strict=True), strict=True):
            whole = torch.from_numpy(np.concatenate(pieces))[:rows].float().to(batch.real.device)
            outputs[name] = whole if self.task.head == "classification" else whole[:, :width]
        return outputs


def shared_task(subject: Subject, baseline: Subject | None) -> Task:
    """The task of both. A checkpoint knows its labels and pooling better than an ONNX file does."""
    if baseline is None:
        return subject.task
    ours, theirs = subject.task, baseline.task
    if (ours.head, len(ours.labels)) != (theirs.head, len(theirs.labels)):
        raise InputError(
            f"The model and the baseline have different heads: {_describe(ours)} and {_describe(theirs)}.",
            "Give the model that it was pruned from as the baseline.",
        )
    return theirs if isinstance(subject, OnnxSubject) and isinstance(baseline, CheckpointSubject) else ours


def _describe(task: Task) -> str:
    return task.head + (f" with {len(task.labels)} labels" if task.labels else "")
