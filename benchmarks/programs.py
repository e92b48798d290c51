"""Measuring in processes of their own, so that no side gains by what another has set up."""

import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

FCE = Path(sys.executable).with_name("fce")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak of its resident memory


def cost(*command: object, **variables: str) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=os.environ | variables,
    ) as process:
        assert process.stderr
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(errors.decode())
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def usual_seconds(repeats: int, *command: object, **variables: str) -> float:
    return statistics.median(cost(*command, **variables).seconds for _ in range(repeats))


def alone(function: str, *arguments: object) -> Any:
    """The result of a benchmark's `module.function`."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call, function, *arguments).result()


def _call(function: str, *arguments: object) -> Any:
    module, name = function.split(".")
    return getattr(import_module(f"benchmarks.{module}"), name)(*arguments)
