"""Write the compose stack's secrets to a file that only its owner can read. None is replaced."""

import os
import secrets
import sys

NAMES = (
    "POSTGRES_PASSWORD",
    "S3_ACCESS_KEY",
    "S3_SECRET_KEY",
    "PREFECT_PASSWORD",
    "DASHBOARD_PASSWORD",
)

with open(sys.argv[1], "a+", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
    file.seek(0)
    text = file.read()
    present = {line.partition("=")[0] for line in text.splitlines()}
    file.write("\n" if text and not text.endswith("\n") else "")
    file.writelines(f"{name}={secrets.token_hex(16)}\n" for name in NAMES if name not in present)
