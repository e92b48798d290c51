"""Where runs, weights and embeddings are among the artifacts."""

import re

REPORT = "report.html"
# A manifest of any format names each of its bundle's files so. Parsing one would import torch.
BUNDLE_FILE = re.compile(r'"([0-9a-f]{64}\.\w+)"')


def run_key(run: str, name: str) -> str:
    return f"runs/{run}/{name}"


def bundle_key(run: str, name: str) -> str:
    return run_key(run, f"bundle/{name}")


def bundle_manifest_key(run: str) -> str:
    return bundle_key(run, "bundle.json")


def weights_key(digest: str) -> str:
    return f"weights/{digest}.safetensors"


def shard_key(encoder_id: str, digest: str) -> str:
    return f"embeddings/{encoder_id}/{digest}.safetensors"
