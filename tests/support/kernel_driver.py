"""Compiles the shipped kernels with tests/plugins/driver.cpp, and holds their results to torch."""

import io
import os
import platform
import struct
import subprocess
from itertools import count, product
from pathlib import Path

import torch

from sparsify.ops import selftest
from sparsify.ops.dispatch import TYPE_CODES

PLUGINS = Path(__file__).parents[2] / "plugins"
HERE = Path(__file__).parents[1] / "plugins"
FLAGS = ["-std=c++17", "-O1", "-fno-strict-aliasing", "-fno-sanitize-recover=all", "-Wno-unknown-pragmas"]
MEMORY, RACES = "-fsanitize=address,undefined", "-fsanitize=thread"


def compile_program(output, sources, *flags):
    command = ["g++", *FLAGS, *flags, f"-I{HERE / 'emulator'}", f"-I{PLUGINS}", "-x", "c++", *sources, "-o", output]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.returncode, done.stderr[:3000]
    return output


def compile_driver(output, source, *flags):
    """With one file of kernels; the driver never calls the others."""
    return compile_program(
        output, [HERE / "driver.cpp", source], "-no-pie", "-Wl,--unresolved-symbols=ignore-all", *flags
    )


def run_program(program, stdin=b"", **variables):
    # GCC 12's sanitizers cannot place their shadow memory under some kernels' address randomisation.
    command = ["setarch", platform.machine(), "-R", program]
    return subprocess.run(command, input=stdin, capture_output=True, env=os.environ | variables)


class Call:
    def __init__(self, kernel, dtype, shift, numbers, tensors, expected, share=0):
        header = [["argmax", "sparse_relu", "spmm"].index(kernel), TYPE_CODES[dtype], shift, *numbers]
        data = (tensor.reshape(-1).clone(memory_format=torch.contiguous_format) for tensor in tensors)
        self.request = struct.pack(f"{len(header)}q", *header) + b"".join(
            x.view(torch.uint8).numpy().tobytes() for x in data if x.numel()
        )
        self.label, self.expected, self.share = f"{kernel} {dtype} shift {shift} {numbers}", expected, share


def wrong_results(program, calls):
    """The calls whose results differ. A program that fails gives its report instead."""
    done = run_program(program, b"".join(call.request for call in calls))
    if done.returncode:
        return done.stderr.decode()[:3000]
    replies, wrong = io.BytesIO(done.stdout), []
    for call, expected in ((each, tensor) for each in calls for tensor in each.expected):
        data = bytearray(replies.read(struct.unpack("q", replies.read(8))[0]))
        actual = torch.frombuffer(data, dtype=expected.dtype) if data else expected.new_empty(0)
        if not selftest.is_same(actual, expected.reshape(-1), call.share):
            wrong.append(call.label)
    return wrong


def argmax_calls():
    turns = count()
    for dtype, shape, kind in product(TYPE_CODES, selftest.ARGMAX_SHAPES, ("plain", "ties", "zeros", "special")):
        x, turn = selftest.awkward_tensor(shape, dtype, kind), next(turns)
        for minimum, last, shift in ((turn // 4 % 2, 0, 0), (turn // 3 % 2, 1, turn % 8)):
            yield Call(
                "argmax", dtype, shift, [*shape, minimum, last], [x], [selftest.expected_index(x, minimum, last)]
            )


def sparse_relu_calls():
    turns = count()
    for dtype, (*shape, kept), kind in product(
        TYPE_CODES, [*selftest.RELU_SHAPES, (0, 5, 1), (5, 0, 1)], ("plain", "special")
    ):
        x, turn = selftest.awkward_tensor(tuple(shape), dtype, kind, kept), next(turns)
        whole = x.relu().to_sparse()
        total = len(whole.values())
        limit = total // 2 if turn % 5 == 0 else total
        rows, columns = whole.indices()[:, :limit].contiguous()
        status = torch.tensor([total, total > limit], dtype=torch.int32)
        expected = [torch.searchsorted(rows, torch.arange(len(x) + 1)), rows, columns, whole.values()[:limit], status]
        yield Call("sparse_relu", dtype, turn % 8 * (turn % 3 > 0), [*shape, limit], [x], expected)


def spmm_calls():
    for dtype, (rows, width, outputs, kept), shift in product(TYPE_CODES, selftest.SPMM_SHAPES, (0, 1)):
        a = selftest.awkward_tensor((rows, width), dtype, "plain", kept).relu()
        dense, csr = selftest.awkward_tensor((width, outputs), dtype, "plain"), a.to_sparse_csr()
        expected, share = selftest.expected_product(a, dense)
        tensors = [csr.crow_indices(), csr.col_indices(), csr.values(), dense]
        yield Call("spmm", dtype, shift, [rows, width, outputs, len(csr.values())], tensors, [expected], share)


CALLS = {"argmax": argmax_calls, "sparse_relu": sparse_relu_calls, "spmm": spmm_calls}
