import subprocess
import sys

from sparsify.graph.target import FIRST_PARSED, Target


def test_the_operator_list_for_rtx_is_its_parsers():
    script = (
        "import sys, tensorrt_rtx as t; log = t.Logger(t.Logger.INTERNAL_ERROR); builder = t.Builder(log);"
        "network = builder.create_network(0); parser = t.OnnxParser(network, log);"
        "print(*filter(parser.supports_operator, sys.argv[1:]))"
    )
    ours = [op for op in FIRST_PARSED if Target.parse("rtx").parses(op)]
    done = subprocess.run([sys.executable, "-c", script, *ours], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ours
