import http.server
import io
import json
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager

import httpx
import psutil

from fce_core.data import breakhis, download
from tests.making import tissue
from tests.services import ROOT, browser_page, descendants, free_port, is_alive, running, until


@contextmanager
def up(site, command):
    """Yields the addresses of Prefect and the dashboard, and then stops all with Ctrl-C."""
    ports, log = (free_port(), free_port()), site.home.with_name("up.log")
    command = f"{command} --prefect-port {ports[0]} --dashboard-port {ports[1]}"
    urls = [f"http://127.0.0.1:{port}" for port in ports]
    with running(["bash", "-c", command], log, cwd=site.folder, env=site.variables) as process:
        until(lambda: "FCE is up" in log.read_text() or process.poll() is not None)
        assert all(url in log.read_text() for url in urls), log.read_text()
        yield urls
        family = descendants(process)
        pids = {own.pid for own in family}
        listening = (c for c in psutil.net_connections() if c.pid in pids and c.status == "LISTEN")
        assert {c.laddr.ip for c in listening} == {"127.0.0.1"}
        process.send_signal(signal.SIGINT)
        assert process.wait(90) == 0
        until(lambda: not any(map(is_alive, family)), 30)
    assert "Traceback" not in log.read_text()


@contextmanager
def breakhis_by_proxy(shared_data):
    """Answers for the official address with its names. A slide's files hold four drawn images."""
    archive, drawn = io.BytesIO(), {}
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        lines = (shared_data / "breakhis-folds/dsfold1.txt").read_text().split()
        for index, name in enumerate(line.split("|")[0] for line in lines):
            sample = breakhis.parse_name(name)
            if (key := (sample.slide, sample.subtype, index % 4)) not in drawn:
                image = tissue(index, (48, 32), sample.label == "malignant")
                image.save(drawn.setdefault(key, io.BytesIO()), "PNG")
            (entry := tarfile.TarInfo(f"BreaKHis_v1/{name}")).size = len(drawn[key].getvalue())
            tar.addfile(entry, io.BytesIO(drawn[key].getvalue()))

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == download.URL else 404)
            self.end_headers()
            self.wfile.write(archive.getvalue())

    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"http_proxy": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        server.shutdown()


def test_a_wheel_runs_the_commands_of_the_readme(install, clone, shared_data, drawn, tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", clone]
    subprocess.run(build, cwd=tmp_path, check=True)
    site = install(*tmp_path.glob("*.whl"))
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(clone / name, site.folder)
    (site.folder / ".venv/.installed").touch()
    shutil.copytree(shared_data / "breakhis-png", site.folder / "tiles")
    (shutil.copytree(drawn, site.folder / "my-lab") / "labels.csv").rename(
        site.folder / "cases.csv"
    )

    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    *lines, last = (line.partition("#")[0].strip() for line in "".join(blocks).splitlines())
    assert last == "fce up"
    script = "\n".join(lines).replace("make test", "make --dry-run test")  # which is running this
    with breakhis_by_proxy(shared_data) as proxy:
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=site.folder,
            env=site.variables | proxy,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr
    assert "recipe demo on demo" in done.stdout and "recipe probe on BreaKHis_v1" in done.stdout
    assert "recipe default on my-lab" in done.stdout
    assert float(re.search(r"AUC \(malignant\) +([\d.]+)", done.stdout)[1]) > 0.8  # the demo's
    assert len(re.findall(r"tiles/SOB_\S+ .*(benign|malignant)", done.stdout)) == 11

    with up(site, f"exec {site.fce} up") as (_, dashboard), browser_page() as page:
        page.goto(f"{dashboard}/models")
        page.get_by_text("The gate has read").wait_for()
        assert page.strays == []
    assert site.hosts() == set()


def test_a_git_url_gives_the_demo_a_prediction_a_study_and_the_service(install, clone, drawn, tiny):
    site = install(f"git+{clone.as_uri()}")

    def fce(*arguments):
        command = list(map(str, [site.fce, *arguments]))
        done = subprocess.run(command, cwd=site.folder, env=site.variables, capture_output=True)
        return done.stderr.decode() if done.returncode else json.loads(done.stdout)

    with up(site, f"exec {site.fce} up") as (prefect, _):
        assert "already running" in fce("up")
        demo = fce("demo", "--set", "epochs=0", "--json")
        assert (demo["status"], demo["protocol"], demo["synthetic"]) == (
            "finished",
            "patient",
            True,
        )
        assert {"device", "code", "torch"} <= set(demo["environment"])
        (answer,) = fce("predict", min(site.home.glob("demo/*.png")), "--json")
        assert answer["label"] and "synthetic" in answer["reason"]
        assert len(fce("study", "leakage", "demo", "--dry-run", "--json")["rows"]) == 18

        frozen = "--set", "epochs=0", "--set", "head=lda"
        assert fce("run", drawn, *tiny, *frozen, "--workers", "--json")["model"] == "drawn@1"
        assert "Fitting heads" in (site.home / "services.log").read_text()
        assert httpx.post(f"{prefect}/api/flows/", json={"name": "by a page"}).status_code == 403
        assert httpx.get(f"{prefect}/api/health", headers={"Host": "a.example"}).status_code == 400
    assert "No Prefect server is running" in fce("deploy")
    assert site.hosts() == set()
