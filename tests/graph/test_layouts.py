from sparsify.graph.layouts import shortest_layout


def test_a_mix_has_one_spelling():
    assert shortest_layout(" up = plugin, out=matmul,qkv=conv") == "qkv=conv,up=plugin"
    assert shortest_layout("qkv=plugin,out=plugin,up=plugin,down=plugin") == "plugin"
