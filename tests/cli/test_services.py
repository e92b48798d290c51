import json
import socket
import subprocess
import sys

from tests import services
from tests.running import finished
from tests.services import free_port


def test_a_port_in_use_is_named(fce_process):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = fce_process("up", "--prefect-port", taken.getsockname()[1])
    assert done.code == 1 and "--prefect-port" in done.err


def test_the_doctor_says_what_to_fix(fce, monkeypatch):
    monkeypatch.setenv("FCE_DATABASE_URL", f"postgresql://fce:hunter2@127.0.0.1:{free_port()}/fce")
    done = fce("doctor", "--json")
    faults = {c["name"]: c["detail"] for c in json.loads(done.out)["checks"] if not c["ok"]}
    assert done.code == 1 and "hunter2" not in done.out + done.err
    assert set(faults) == {"database", "prefect"}
    assert "FCE_DATABASE_URL" in faults["database"] and "fce deploy" in faults["prefect"]


def test_models_promote_rollback_retrain_delete_and_gc(fce, store, drawn):
    first = finished(store, drawn, epochs=1).run
    second = fce("retrain", "--set", "epochs=2", "--json").json
    assert second["model"] == "drawn@2" and second["decision"] == "waiting"
    assert "fce promote drawn@2" in fce("models").out
    assert (
        fce("promote", "drawn@2", "--reason", "a hunch").out == "drawn@champion is now version 2.\n"
    )
    assert "a hunch" in fce("models", "drawn").out
    assert "Promote another version first" in fce("delete", second["run"]).err
    assert fce("rollback", "drawn", "--json").json["version"] == 1
    assert fce("delete", second["run"], "--json").json["runs"] == [second["run"]]
    assert fce("gc").out.startswith("Removed") and "deleted" in fce("models").out
    assert fce("show", "drawn@champion", "--json").json["run"] == first
    assert fce("delete", first, "--model", "drawn", "--dataset", "drawn").code == 0
    assert fce("gc").code == 0 and set(store.artifacts.sizes()) == {store.owner_key}


def test_the_compose_file_is_closed_by_default(compose, tmp_path):
    for name, service in compose.items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert "healthcheck" in service or service["restart"] == "no", name
        # Our own image sets its user; the others are given one, and an exact version.
        assert "build" in service or (service["user"] and any(map(str.isdigit, service["image"])))
    (empty := tmp_path / "empty").touch()
    assert "run make up" in services.compose_config(empty).stderr


def test_secrets_are_private_and_never_replaced(tmp_path):
    command = [sys.executable, services.ROOT / "infra/write_secrets.py", file := tmp_path / ".env"]
    texts = [subprocess.run(command, check=True) and file.read_text() for _ in range(2)]
    assert texts[0] == texts[1] and len({line.split("=")[1] for line in texts[0].split()}) == 5
    assert file.stat().st_mode & 0o077 == 0
