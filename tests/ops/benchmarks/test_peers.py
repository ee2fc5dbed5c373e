def test_bench_runs_our_kernel_and_each_peer_and_gives_their_ratio(cli):
    result = cli("bench", "spmm", "--threads", "1", "--device", "cpu", "--json").json
    assert (result["schema"], result["threads"]) == (1, 1)
    assert [row["peer"] for row in result["rows"]] == ["torch"] * 3 + ["a loop over dense ones", "one such loop"]
    assert all(row["ratio"] == row["theirs"] / row["ours"] > 0 for row in result["rows"])
