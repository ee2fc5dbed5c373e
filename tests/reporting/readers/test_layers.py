"""Shapes and names of the engine's own layers. The samples are synthetic."""

import pytest

import sparsify
from tests.support.reports import DENSE, kernel, layer_file, log_file

MERGED = "q/MatMul+k/MatMul+v/MatMul"


def as_text(layer):
    inputs, outputs = (
        ", ".join(f"{{ Name: t, Dimensions: {x['Dimensions']}, Format/Datatype: Half }}" for x in layer[side])
        for side in ("Inputs", "Outputs")
    )
    return (
        f"Name: {layer['Name']}, LayerType: {layer['LayerType']}, Inputs: [ {inputs}], Constants: [ {{ Name: w, "
        f"Dimensions: [7,7], Datatype: Half }}], Outputs: [ {outputs}], Groups: {layer.get('Groups', 1)}, "
        f"TacticName: {layer['TacticName']}, Metadata: {layer['Metadata']}"
    )


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (kernel("a", "fusion", DENSE, ["a"], [[64, 96], [64, 384]], [[64, 96]]), (96, 384)),
        (kernel("a", "fusion", DENSE, ["a"], [[-1, 384], [-1, 96]], [[-1, 96]]), (96, 384)),
        (kernel("a", "fusion", DENSE, ["a"], [[1, 96], [64, 1], [64, 96], [2, 32, 384]], [[64, 96]]), (96, 384)),
        (kernel("a", "fusion", DENSE, ["a"], [[64, 96], [64, 96]], [[64, 96]]), (96, 96)),
        (kernel(MERGED, "gemm", DENSE, MERGED.split("+"), [[64, 96]], [[3, 64, 96]]), (288, 96)),
        (kernel(MERGED, "gemm", DENSE, MERGED.split("+"), [[-1, 96]], [[3, -1, 96]]), (288, 96)),
        (kernel(MERGED, "gemm", DENSE, MERGED.split("+"), [[-1, 96]], [[-1, 96], [-1, 32], [-1, 32]]), (160, 96)),
        (kernel("a", "gemm", DENSE, ["a"], [[192, 96]], [[3, 64, 96]]), (96, 96)),
        (kernel("a", "gemm", DENSE, ["a"], [[-1, 96]], [[8, -1, 96]]), (96, 96)),
        (kernel("a", "CaskConvolution", "fprop", ["a"], [[1, 48, 9, 9]], [[1, 96, 9, 9]], Groups=4), (96, 12)),
        (kernel("a", "CaskConvolution", "fprop", ["a"], [[1, 48, 9, 9]], [[1, 48, 9, 9]], Groups=48), (48, 1)),
        (kernel("a", "CaskConvolution", "depthwise_fprop", ["a"], [[1, 48, 9, 9]], [[1, 48, 9, 9]]), (48, 1)),
    ],
)
def test_shapes_in_json_and_in_text(tmp_path, layer, shape):
    for file in (layer_file(tmp_path, layer), log_file(tmp_path, as_text(layer))):
        assert [row.shape for row in sparsify.report(file).layers] == [shape]


def test_a_real_engines_rows_have_the_graphs_shapes(bert_engine):
    shapes = {row.name: row.shape for row in sparsify.report(bert_engine / "build.log").layers}
    assert shapes["bert.encoder.layer.1.intermediate.dense/MatMul"] == (128, 64)
    assert (192, 64) in shapes.values()


def test_rows_take_their_nodes_name_and_keep_their_block_number(cli, tmp_path):
    def block(number, tactic):
        stem = f"/audio_tower/a_long_stack_of_transformer_blocks/layers.{number}/a_long_name_for_self_attention"
        merged = [f"{stem}/{part}_projection/MatMul" for part in ("query", "key", "value")]
        nodes = [f"{stem}/act/Erf", f"{stem}/up/w_DequantizeLinear", f"{stem}/up/MatMul"]
        return [
            kernel(f"{'+'.join(merged)}_myl0_{number}", "gemm", tactic, merged),
            kernel(f"__myl_Fc_myl0_{number}", "fusion", tactic, nodes),
        ]

    file = layer_file(tmp_path, *block(7, DENSE), *block(8, DENSE), kernel("stem", "gemm", DENSE, ["stem"]))
    row = sparsify.report(file).layers[1]
    assert row.name.endswith("layers.7/a_long_name_for_self_attention/up/MatMul")
    assert row.engine_layer == "__myl_Fc_myl0_7"
    assert cli("report", file).out.count("layers.{7-8}/") == 2
    lines = cli("report", file, "--all").out.splitlines()
    assert [sum(f"layers.{number}/" in line for line in lines) for number in (7, 8)] == [2, 2]
    assert max(map(len, lines)) <= 100
