"""The dashboard's own server, in Chromium."""

import os
import re
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from dashboard.navigation import TITLES
from fce_core.inference.predictor import Predictor
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.studies import record_study
from fce_core.runtime.errors import FceError
from fce_core.runtime.settings import Settings
from fce_core.storage import registry, requests
from fce_core.storage.bundles import load_bundle
from fce_core.storage.runs import default_run
from fce_core.storage.store import Store
from fce_core.studies.study import Study
from tests import services
from tests.making import FROZEN, TINY, draw_lab
from tests.running import finish, finished, started

MARKUP = "**x** [a](b) <i>c</i> :red[d] $e$"

expect.set_options(timeout=90_000)


@contextmanager
def serving(home, *command, **variables):
    port = services.free_port()
    command = (
        [*command, "--server.port", port]
        if command
        else [services.program("fce"), "dashboard", "--port", port]
    )
    environment = os.environ | {"FCE_HOME": str(home)} | variables
    with services.running(
        command, home.parent / "dashboard.log", env=environment, cwd=home.parent
    ) as server:
        url = f"http://127.0.0.1:{port}"
        services.until(lambda: services.answers(f"{url}/_stcore/health"))
        yield url, server


@pytest.fixture(scope="module")
def page():
    with services.browser_page() as page:
        yield page
        assert page.strays == []


@pytest.fixture(scope="module")
def site(shared_data, drawn, tmp_path_factory):
    store = Store(Settings(home=tmp_path_factory.mktemp("site") / "home"))
    study = Study(name="mine", set=TINY, axes={"epochs": [2]}, seeds=[0])
    finished(store, drawn)
    record_study(store, study, prepare(store, str(drawn)))
    with pytest.raises(FceError):
        finish(store, started(store, drawn, lr=1e30, optimizer="sgd"))
    queued = ExitStack()
    queued.enter_context(requests.serving(store, "ours"))
    started(store, drawn, name="waiting", owner="ours")
    sample = shared_data / "breakhis-sample"
    runs = [
        finished(store, sample, "probe", image_size=96, choose_head=False, head=head, name=name).run
        for head, name in (("logistic", "first"), ("lda", MARKUP))
    ]
    with queued, serving(store.home) as (url, _):
        yield SimpleNamespace(url=url, store=store, runs=runs)


def settled(page):
    """The page's text, once its script has run with no error and the browser has drawn it all."""
    page.locator("[data-testid=stApp][data-test-script-state=notRunning]").wait_for()
    expect(page.locator("[data-testid=stSkeleton]:visible")).to_have_count(0)
    assert page.locator("[data-testid=stException]").count() == 0
    return page.locator("[data-testid=stMain]").inner_text()


def shows(page, *texts):
    """Each kind of element is loaded by a script of its own, so one may be drawn after the next."""
    for text in texts:
        expect(page.locator("[data-testid=stMain]")).to_contain_text(text, use_inner_text=True)
    settled(page)


def tab(page, name, expected):
    page.get_by_role("tab", name=name).click()
    page.get_by_text(expected).locator("visible=true").first.wait_for()
    settled(page)


def test_runs_shows_progress_and_the_cause_of_a_failure(page, site):
    page.goto(site.url)
    shows(page, "the loss became NaN", "(waiting) is queued")
    page.get_by_role("textbox", name="Search").fill("breakhis")
    page.keyboard.press("Enter")
    page.get_by_text("2 runs.").wait_for()
    settled(page)
    page.locator("[data-testid=stDataFrame]").click(position={"x": 16, "y": 52})
    page.locator("button", has_text="Open").click()
    page.wait_for_url(f"**/run?run={site.runs[1]}")


def test_two_runs_are_compared_and_a_link_reopens_the_view(page, site):
    first, second = site.runs
    page.goto(f"{site.url}/compare")
    page.wait_for_url(lambda url: url.endswith(f"compare?run={first}&run={second}"))
    page.goto(f"{site.url}/compare?run={second}&run={first}")
    shows(page, f"{first} minus {second}", "cannot tell", "new patients", MARKUP)
    shows(page, re.compile(r"head\s+lda\s+logistic"))
    tab(page, "Curves", "ROC")
    tab(page, "By magnification", "Balanced accuracy by head")
    tab(page, "Where they disagree", "disagree on")
    page.locator("[data-testid=stImage] img").first.wait_for()


def test_a_run_has_its_patients_its_mistakes_and_its_report(page, site):
    page.goto(f"{site.url}/run?run={site.runs[0]}")
    page.get_by_text("Protocol: new patients").wait_for()
    tab(page, "By class", "By magnification")
    tab(page, "By patient", "Images right")
    shows(page, "14-")
    tab(page, "Mistakes", ", called ")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the report").click()
    assert "Worst mistakes" in download.value.path().read_text()


def upload(page, site, *files):
    page.goto(f"{site.url}/predict")
    page.get_by_text("not a medical device").wait_for()
    page.locator("input[type=file]").set_input_files(files)


def test_a_real_image_is_answered_as_in_python_and_is_not_kept(page, site, shared_data):
    image = shared_data / "breakhis-png" / "SOB_M_DC-14-17614-400-014.png"
    (expected,) = Predictor(load_bundle(site.store, default_run(site.store))).predict(image)
    before = set(site.store.home.parent.rglob("*"))
    upload(page, site, image)
    answer = f"{expected.label} ({expected.probabilities[expected.label]:.0%})"
    shows(page, answer, "breakhis-sample@champion", "The most similar training images")
    expect(page.locator("[data-testid=stImage] img")).to_have_count(6)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download as CSV").click()
    assert f"{image.name},{expected.status},{expected.label}," in download.value.path().read_text()
    assert set(site.store.home.parent.rglob("*")) == before


def test_two_models_answer_an_example_side_by_side(page, site):
    page.goto(f"{site.url}/predict")
    page.get_by_role("combobox", name="Models").click()
    page.get_by_role("option", name="breakhis-sample@2").click()
    page.keyboard.press("Escape")
    page.get_by_role("combobox", name="example").click()
    page.get_by_role("option", name="SOB_").first.click()
    page.get_by_role("button", name="Download as CSV").nth(1).wait_for()
    expect(page.get_by_text("Yellow spoke for the prediction")).to_have_count(2)


def test_a_broken_file_gets_a_message_and_stops_nothing(page, site, shared_data, tmp_path):
    good = sorted((shared_data / "breakhis-png").iterdir())[:2]
    (broken := tmp_path / "cut off.png").write_bytes(good[0].read_bytes()[:5000])
    upload(page, site, broken, *good)
    page.get_by_text("cut off.png: cannot be read").wait_for()
    page.get_by_text("All from one patient").click()
    page.get_by_text(re.compile(r"of 2 images for \w+, and 1 not classified")).wait_for()
    shows(page, "truncated")


def test_data_and_studies(page, site):
    page.goto(f"{site.url}/data")
    page.get_by_text("Images by subtype").wait_for()
    tab(page, "Audit", "same pixels as")
    tab(page, "Stain normalisation", "Macenko")
    page.goto(f"{site.url}/studies")
    page.get_by_role("button", name="Download as LaTeX").wait_for()
    shows(page, "Balanced accuracy")


def test_a_version_is_promoted_and_rolled_back(page, site):
    def champion():
        return registry.find_model(site.store, "breakhis-sample").aliases["champion"]

    page.goto(f"{site.url}/models?model=breakhis-sample")
    shows(page, "Version 2 is waiting for your decision", "on 40 held-out patients")
    shows(page, "Retraining will run the recipe first on")
    page.get_by_role("button", name="Refuse version 2").click()
    expect(page.get_by_text("waiting for your decision")).to_have_count(0)
    page.get_by_role("button", name="Make this the default model").click()
    shows(page, "This is the default model")
    page.get_by_text("Choose a version").or_(page.get_by_placeholder("Choose a version")).click()
    page.get_by_role("option", name="2").click()
    page.get_by_role("button", name="Promote").click()
    page.get_by_text("Version 2 is now the champion").wait_for()
    assert champion() == 2
    page.get_by_role("button", name="Roll back to version 1").click()
    page.get_by_text("Version 1 is now the champion").wait_for()
    assert champion() == 1
    page.get_by_role("button", name="Retrain").click()
    page.get_by_text("Run `fce up`").wait_for()


def test_with_several_real_models_predict_asks_until_one_is_the_default(page, tmp_path):
    store = Store(Settings(home=tmp_path / "home"))
    for name in ("north", "south"):
        finished(store, draw_lab(tmp_path / name), "probe", **FROZEN)
    with serving(store.home) as (url, _):
        page.goto(f"{url}/predict")
        shows(page, "Choose a model")
        registry.choose_default(store, "north")
        page.reload()
        shows(page, "north@champion")


def address(url, name):
    return url if name == "runs" else f"{url}/{name}"


def test_plain_streamlit_is_as_safe_and_an_empty_store_names_a_command(page, tmp_path):
    import psutil

    command = services.program("streamlit"), "run", services.ROOT / "dashboard/app.py"
    with serving(tmp_path / "home", *command) as (url, server):
        assert {c.laddr.ip for c in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
        for name in TITLES:
            page.goto(address(url, name))
            page.locator("[data-testid=stAlert] code").first.wait_for()
            shows(page, "fce ")


def test_the_password_comes_before_every_page_and_a_store_that_is_down_is_named(page, tmp_path):
    down = f"postgresql://fce:hunter2@127.0.0.1:{services.free_port()}/fce"
    with serving(
        tmp_path / "home", FCE_DATABASE_URL=down, FCE_DASHBOARD_PASSWORD="open sesame"
    ) as (url, _):
        for name in TITLES:
            page.goto(address(url, name))
            page.get_by_role("button", name="Sign in").wait_for()
            assert "Postgres" not in settled(page)
        page.get_by_label("Password", exact=True).fill("open sesame")
        page.keyboard.press("Enter")
        page.get_by_text("Cannot reach Postgres").wait_for()
        assert "hunter2" not in settled(page)


def test_beyond_loopback_a_private_password_is_generated(store, monkeypatch):
    from streamlit.web import cli

    from dashboard.serve import serve

    # No test listens beyond loopback, so the server itself is not started.
    started_with = []
    monkeypatch.setattr(
        cli, "main", lambda _: started_with.append(os.environ["FCE_DASHBOARD_PASSWORD"])
    )
    monkeypatch.setenv("FCE_DASHBOARD_PASSWORD", "")
    serve("0.0.0.0", 8501)
    file = store.home / "dashboard-password"
    assert started_with == [file.read_text()] and len(started_with[0]) > 16
    assert file.stat().st_mode & 0o077 == 0


def test_ten_users_predict_during_a_training(page, site, shared_data, drawn, tiny, tmp_path):
    images = sorted((shared_data / "breakhis-png").iterdir())[:10]
    expected = Predictor(load_bundle(site.store, default_run(site.store))).predict(images)
    command = ["nice", services.program("fce"), "run", drawn, *tiny, "--set", "epochs=99999"]
    variables = os.environ | {"FCE_HOME": str(site.store.home)}
    with services.running(command, log := tmp_path / "log", env=variables) as training:
        services.until(lambda: "Epoch 1/" in log.read_text())
        users = [page.context.browser.new_page() for _ in images]
        for user in users:
            user.set_default_timeout(180_000)
            user.goto(f"{site.url}/predict", wait_until="commit")
        inputs = [user.locator("input[type=file]") for user in users]
        for own in inputs:
            own.wait_for(state="attached")
        for own, image in zip(inputs, images, strict=True):
            own.set_input_files(image)
        for user, answer in zip(users, expected, strict=True):
            shows(user, f"{answer.label} ({answer.probabilities[answer.label]:.0%})")
            user.close()
        assert training.poll() is None
