"""Real Postgres, MinIO and other programs, started for tests on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import psutil
import pytest

ROOT = Path(__file__).parents[1]


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not here; see .ci/run")


def program(name):
    folders = [Path(sys.executable).parent, *Path("/usr/lib/postgresql").glob("*/bin")]
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    return shutil.which(name, path=path) or lacking(name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.25)
    return value


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url).is_success


def descendants(process):
    return [p for p in psutil.Process(process.pid).children(recursive=True) if is_alive(p)]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@contextmanager
def running(command, log, stop=signal.SIGTERM, **options):
    with Path(log).open("a") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        family = descendants(process) if process.poll() is None else []
        process.send_signal(stop)
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        for left in (process, *family):
            with suppress(psutil.NoSuchProcess):
                left.kill()


class Server(ExitStack):
    """A program that a test may stop, and start again on the same port."""

    def __init__(self, port, is_ready, *arguments, **options):
        super().__init__()
        self.port, self.is_ready = port, is_ready
        self.start = lambda: self.enter_context(running(*arguments, **options))

    def __enter__(self):
        process = self.start()
        until(lambda: process.poll() is not None or self.is_ready())
        assert process.poll() is None, "it ended as it started; see its log"
        self.process = process
        return self

    @contextmanager
    def away(self):
        self.close()
        try:
            yield
        finally:
            self.__enter__()


@contextmanager
def postgres(password):
    """Yields a server whose superuser is fce."""
    initdb, port = Path(program("initdb")), free_port()
    account = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        data, secret = Path(folder, "data"), Path(folder, "password")
        secret.write_text(password)
        if account:
            shutil.chown(folder, **account)
        options = [
            "--username=fce",
            f"--pwfile={secret}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
        ]
        subprocess.run(
            [initdb, data, "--no-sync", *options],
            check=True,
            capture_output=True,
            cwd=folder,
            **account,
        )
        server = [
            initdb.with_name("postgres"),
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            "",
            "-F",
        ]
        ready = [initdb.with_name("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]
        how = server, Path(folder, "log"), signal.SIGINT
        with Server(port, lambda: not subprocess.call(ready), *how, cwd=folder, **account) as own:
            yield own


def execute(port, password, statement):
    import psycopg

    url = f"postgresql://fce:{password}@127.0.0.1:{port}/postgres"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


@contextmanager
def minio(environment):
    """Yields a server with the compose file's settings."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = [program("minio"), "server", f"{folder}/data", "--address", f"127.0.0.1:{port}"]
        is_ready = partial(answers, f"http://127.0.0.1:{port}/minio/health/cluster")
        variables = os.environ | environment | {"HOME": folder}
        with Server(port, is_ready, command, f"{folder}/log", env=variables) as server:
            yield server


def compose_config(secrets):
    command = [program("docker-compose"), "--env-file", secrets, "--profile", "gpu", "config"]
    return subprocess.run([*command, "--format", "json"], cwd=ROOT, capture_output=True, text=True)


@contextmanager
def browser_page(guarded=True):
    """A page that may load nothing from beyond loopback. `page.strays` lists what it tried to."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 900})
        page.set_default_timeout(90_000)
        page.strays = []
        if guarded:  # it turns the browser's cache off, so a benchmark does without
            page.route(
                lambda url: not url.startswith(("http://127.0.0.1:", "data:", "blob:")),
                lambda route: page.strays.append(route.request.url) or route.abort(),
            )
        yield page
        browser.close()
