def test_doctor_says_what_a_machine_without_a_gpu_can_do(cli, trtexec_double):
    found = cli("doctor", "--json").json
    findings = {each["name"]: each for each in found["backends"] + found["abilities"]}
    assert findings["trtexec"] == {
        "name": "trtexec",
        "available": False,
        "detail": "version 10.16.1, but it needs a GPU",
    }
    assert all(findings[name]["available"] for name in ("rtx", "prune", "check", "export", "build", "report"))
    assert not findings["see sparse tactics chosen"]["available"]
    assert "GPU: none found" in cli("doctor").out
