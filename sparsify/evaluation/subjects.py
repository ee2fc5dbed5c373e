"""A checkpoint or an ONNX file, as something that gives transformers' outputs for a batch."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from sparsify.core.errors import InputError, SparsifyError, first_line, name_some
from sparsify.core.precision import precisions_of
from sparsify.core.progress import log
from sparsify.data.batches import Batch
from sparsify.data.layout import InputLimits
from sparsify.graph.analysis.inputs import graph_inputs
from sparsify.graph.analysis.linears import find_linears
from sparsify.graph.files.onnx_file import OnnxFile
from sparsify.graph.runtime import open_session
from sparsify.models.checkpoint import Checkpoint
from sparsify.models.files import config_in
from sparsify.models.loading import input_limits, input_names, load_model, task_of
from sparsify.models.tasks import Task, head_of_graph, read_task
from sparsify.models.tasks.labels import label_key, label_names
from sparsify.models.tokenizer import load_tokenizer

_OWN_BASELINE = "Give the model that it was pruned from as the baseline."


class Subject(ABC):
    task: Task
    limits: InputLimits
    pad_id = 0  # for a graph that pads to its fixed shape
    label_order: list[int] | None = None  # the place in its own logits of each of the task's labels

    def __call__(self, batch: Batch) -> dict[str, torch.Tensor]:
        outputs = self._run(batch)
        return outputs | {"logits": outputs["logits"][..., self.label_order]} if self.label_order else outputs

    @abstractmethod
    def _run(self, batch: Batch) -> dict[str, torch.Tensor]: ...


class CheckpointSubject(Subject):
    def __init__(self, checkpoint: Checkpoint, device: torch.device, trust_remote_code: bool) -> None:
        self._model = model = load_model(checkpoint, trust_remote_code, fused_attention=True).to(device)
        self._names = input_names(checkpoint, model)
        self.task = task_of(checkpoint, model)
        self.limits = input_limits(checkpoint, model)

    def _run(self, batch: Batch) -> dict[str, torch.Tensor]:
        return dict(self._model(**batch.inputs_for(self._names)))


class OnnxSubject(Subject):
    def __init__(self, path: Path, folder: Path, trust_remote_code: bool) -> None:
        """`folder` is the tokenizer's. Its config, if it has one, names the labels and the pooling."""
        self._path = path
        file = OnnxFile(path)
        self._inputs = graph_inputs(file.graph, file.max_sequence)
        self.limits, pictures = self._inputs.limits, bool(self._inputs.limits.channels)
        precisions = precisions_of({linear.dtype for linear in find_linears(file.graph)[0]})
        del file
        for name in (each.name for each in precisions if not each.runs_on_cpu):
            log.warning("ONNX Runtime has no %s on a CPU, so %s runs in fp32 with those weights.", name, path.name)
        try:
            self._session = open_session(path, precisions)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"ONNX Runtime cannot load {path} ({first_line(error)}).", "Export it again.") from error
        shapes = {output.name: output.shape for output in self._session.get_outputs()}
        vocabulary = 0 if pictures else load_tokenizer(folder, trust_remote_code).vocab_size
        if (found := head_of_graph(shapes, vocabulary)) is None:
            raise InputError(
                f"The outputs of {path} ({', '.join(shapes)}) do not tell its task.",
                "`eval` needs logits, start_logits and end_logits, or last_hidden_state.",
            )
        head, self._outputs = found
        label_count = shapes["logits"][-1] if "logits" in self._outputs else 0
        self.task = read_task(head, folder, config_in(folder), label_count, pictures)

    def _run(self, batch: Batch) -> dict[str, torch.Tensor]:
        rows, width = batch.real.shape
        runs = self._inputs.feeds({name: x.cpu().numpy() for name, x in batch.inputs.items()}, self.pad_id)
        try:
            parts = [self._session.run(list(self._outputs.values()), feeds) for feeds, _ in runs]
        except Exception as error:
            raise SparsifyError(
                f"ONNX Runtime cannot run {self._path} ({first_line(error)}).", "Check the tokenizer and --max-length."
            ) from error
        outputs = {}
        for name, pieces in zip(self._outputs, zip(*parts, strict=True), strict=True):
            whole = torch.from_numpy(np.concatenate(pieces))[:rows].float().to(batch.real.device)
            outputs[name] = whole[:, :width] if self.task.by_token else whole
        return outputs


def align_tasks(subject: Subject, baseline: Subject) -> None:
    """Gives both the same labels in the same order, so that their outputs and their scores compare."""
    ours, theirs = subject.task, baseline.task
    if (ours.head, len(ours.labels)) != (theirs.head, len(theirs.labels)):
        raise InputError(
            f"The model and the baseline have different heads: {_describe(ours)} and {_describe(theirs)}.",
            _OWN_BASELINE,
        )
    places = {label_key(name): place for place, name in enumerate(theirs.labels)}
    order = [places.get(label_key(name), place) for place, name in enumerate(ours.labels)]
    if len(places) == len(order) and order != sorted(order):
        if len(set(order)) < len(order) or not places.keys() >= set(map(label_key, ours.labels)):
            names = f"({name_some(ours.labels, 12)}) and ({name_some(theirs.labels, 12)})"
            raise InputError(f"The model and the baseline have different labels: {names}.", _OWN_BASELINE)
        log.warning("The baseline has the labels in another order. Numbers in the data are read in the model's.")
        baseline.label_order = order
    labels = theirs.labels if list(ours.labels) == label_names({}, len(ours.labels)) else ours.labels
    # A checkpoint knows its kind of output and its pooling better than the files near an ONNX file do.
    if isinstance(subject, OnnxSubject) and isinstance(baseline, CheckpointSubject):
        ours = theirs
    elif isinstance(baseline, OnnxSubject) or type(ours) is not type(theirs):
        theirs = ours
    subject.task, baseline.task = replace(ours, labels=labels), replace(theirs, labels=labels)


def _describe(task: Task) -> str:
    return task.head + (f" with {len(task.labels)} labels" if task.labels else "")
