import hashlib
import io
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import safetensors.torch
import timm
import torch

from fce_core import FceError, create_model
from fce_core.encoders.factory import build, describe

GRANTED, UNGRANTED, NARROW, REVOKED = (f"hf_secret{n}" for n in range(4))
CONFIG = json.dumps({"architecture": "test_resnet", "pretrained_cfg": {}}).encode()

# The hub's client reads its address once, on import, so this runs in a process of its own.
CLIENT = """
import json, os, sys, traceback
from huggingface_hub import constants
from fce_core import FceError
from fce_core.encoders.factory import build, describe

answers = {}
for case, (name, token, options) in json.loads(sys.argv[1]).items():
    os.environ["HF_TOKEN"] = token
    constants.HF_HUB_OFFLINE = options.pop("offline", False)
    try:
        architecture = describe(name, 0, arguments=options.pop("arguments", None))
        build(architecture, **{"pretrained": True} | options)
        answers[case] = {"message": "loaded", "all": architecture.model_dump_json()}
    except FceError as error:
        answers[case] = {"message": str(error), "all": traceback.format_exc()}
print(json.dumps(answers))
"""


class Hub(BaseHTTPRequestHandler):
    """Answers for files as huggingface.co does, by status and X-Error-Code."""

    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())

    def answer(self):
        self.server.paths.append(self.path)
        status, headers, body = self.look_up()
        self.send_response(status)
        headers |= {"Content-Length": str(len(body)), "X-Repo-Commit": "a" * 40}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def look_up(self):
        repo, _, rest = self.path[1:].partition("/resolve/")
        revision, _, filename = rest.partition("/")
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if token == REVOKED:
            return 401, {"X-Error-Message": "Invalid credentials in Authorization header"}, b""
        if repo not in self.server.repos:
            return 404 if token else 401, {"X-Error-Code": "RepoNotFound"}, b""
        if repo == "MahmoodLab/UNI" and token == NARROW:
            return 403, {"X-Error-Message": f"{token} cannot read gated repositories"}, b""
        if repo == "MahmoodLab/UNI" and token != GRANTED:
            return 403 if token else 401, {"X-Error-Code": "GatedRepo"}, b""
        if revision != "main":
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if (body := self.server.repos[repo].get(filename)) is None:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        return 200, {"ETag": hashlib.sha256(body).hexdigest()}, body

    def log_message(self, *_):
        pass


def resnet_repo(state):
    return {"config.json": CONFIG, "model.safetensors": safetensors.torch.save(state)}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """What each case got from a hub on loopback, and the paths that were asked for."""
    folder = tmp_path_factory.mktemp("hub")
    small = {"depth": 1, "embed_dim": 32}
    uni = timm.create_model("vit_large_patch16_224", init_values=1e-5, num_classes=0, **small)
    torch.save(uni.state_dict(), pickled := io.BytesIO())
    kaiko = timm.create_model("vit_small_patch16_224", depth=1)
    safetensors.torch.save_file(kaiko.state_dict(), folder / "model.safetensors")
    state = timm.create_model("test_resnet").state_dict()
    repos = {
        "MahmoodLab/UNI": {"pytorch_model.bin": pickled.getvalue()},
        "lab/whole": resnet_repo(state),
        "lab/more": resnet_repo(state | {"extra.weight": torch.ones(1)}),
        "lab/fewer": resnet_repo({k: v for k, v in state.items() if k != "bn1.weight"}),
        "lab/empty": {"config.json": CONFIG},
    }
    shallow = {"arguments": {"depth": 1}}
    cases = {  # the refusals come first, while nothing is in the cache
        "no token": ("uni", "", {}),
        "not granted": ("uni", UNGRANTED, {}),
        "narrow": ("uni", NARROW, {}),
        "revoked": ("uni", REVOKED, {}),
        "malformed": ("uni", "hf_secret…", {}),
        "offline": ("uni", GRANTED, {"offline": True}),
        "granted": ("uni", GRANTED, {"arguments": small}),
        "cached": ("uni", "", {"arguments": small, "offline": True}),
        "no repo": ("hf-hub:lab/nonesuch", "", {}),
        "no repo, with token": ("hf-hub:lab/nonesuch", GRANTED, {}),
        "no revision": ("hf-hub:lab/whole@v9", "", {}),
        "bad name": ("hf-hub:a/b/c", "", {}),
        "folder": ("kaiko", "", shallow | {"weights": str(folder)}),
        "random": ("kaiko", "", shallow | {"pretrained": False}),
        **{name: (f"hf-hub:lab/{name}", "", {}) for name in ("whole", "more", "fewer", "empty")},
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repos, server.paths = repos, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(folder / "home"),
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", CLIENT, json.dumps(cases)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), server.paths, done.stderr


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("no token", "MahmoodLab/UNI needs a Hugging Face token, and HF_TOKEN is not set"),
        ("not granted", "MahmoodLab/UNI is gated, and the account of your token has not"),
        ("narrow", "needs permission to read gated repositories"),
        ("revoked", "rejected your token"),
        ("malformed", "Your Hugging Face token has characters"),
        ("offline", "--set weights=PATH"),
        ("no repo", "has no model lab/nonesuch"),
        ("no repo, with token", "has no model lab/nonesuch"),
        ("no revision", "lab/whole has no revision 'v9'"),
        ("bad name", "Give hf-hub:OWNER/NAME"),
        ("more", "which has no 'extra.weight'"),
        ("fewer", "it has no 'bn1.weight'"),
        ("empty", "lab/empty has no model.safetensors or pytorch_model.bin"),
        *((case, "loaded") for case in ("granted", "cached", "whole", "folder", "random")),
    ],
)
def test_each_answer_of_the_hub_gets_its_message(hub, case, message):
    answers, _, _ = hub
    assert message in answers[case]["message"]


def test_no_token_is_in_a_message_a_traceback_or_an_architecture(hub):
    answers, _, log = hub
    assert "hf_secret" not in json.dumps(answers) + log


def test_a_preset_from_a_folder_or_with_random_weights_asks_the_hub_nothing(hub):
    _, paths, _ = hub
    assert paths and not [path for path in paths if "kaiko" in path]


def test_a_timm_folder_is_a_model_and_is_checked_both_ways(tmp_path):
    state = timm.create_model("test_resnet").state_dict()
    (tmp_path / "config.json").write_bytes(CONFIG)
    torch.save(state, tmp_path / "epoch9.pt")
    assert (
        create_model(f"local-dir:{tmp_path}")
        .backbone.conv1[0]
        .weight.equal(state["conv1.0.weight"])
    )
    torch.save(state | {"extra.weight": torch.ones(1)}, tmp_path / "epoch9.pt")
    with pytest.raises(FceError, match=r"which has no 'extra\.weight'"):
        create_model(f"local-dir:{tmp_path}")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["README.md"], "has no weights file"),
        (["a.pt", "b.pt"], "several weights files. Name one: a.pt, b.pt"),
        (["model.safetensors.index.json", "model-1.safetensors"], "are sharded"),
        (["model.safetensors"], "not a whole safetensors file"),
    ],
)
def test_a_wrong_folder_gets_its_message(tmp_path, files, message):
    for name in files:
        (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(FceError, match=message):
        create_model("kaiko", weights=tmp_path)


def test_a_path_to_nothing_gets_its_message(tmp_path):
    with pytest.raises(FceError, match=r"weights file or folder .* does not exist"):
        create_model("kaiko", weights=tmp_path / "nonesuch")
    with pytest.raises(FceError, match=r"folder .* does not exist"):
        create_model(f"local-dir:{tmp_path / 'nonesuch'}")
    with pytest.raises(FceError, match=r"no config\.json in"):
        create_model(f"local-dir:{tmp_path}")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("vit_small_patch8_224", "its patches are 8 pixels wide, not 16"),
        ("vit_tiny_patch16_224", "size mismatch"),
        ("vit_small_patch14_dinov2", "which has no 'blocks.0.ls1.gamma'"),
    ],
)
def test_a_preset_refuses_another_models_file(tmp_path, other, message):
    torch.save(timm.create_model(other, depth=1).state_dict(), tmp_path / "other.pt")
    with pytest.raises(FceError, match=f"does not hold the weights of lunit-vits16.*{message}"):
        build(describe("lunit", 0, arguments={"depth": 1}), weights=tmp_path)
