from contextlib import suppress

import psutil


def test_the_time_limit_stops_the_build_and_its_children(cli, matmul, tmp_path, trtexec_double, monkeypatch):
    trtexec_double.write_text(trtexec_double.read_text().replace("exec ", "") + "exit $?\n")
    monkeypatch.setenv("DOUBLE_FAILURE", "hang")
    monkeypatch.setenv("DOUBLE_PID_FILE", str(tmp_path / "pid"))
    outcome = cli("build", matmul, "-o", tmp_path / "engine", "--backend", "trtexec", "--timeout", "2")
    assert (outcome.code, "time limit of 2 s" in outcome.err) == (1, True)
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE
    assert not (tmp_path / "engine").exists()
