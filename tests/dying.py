"""`fce`, killed outright at a chosen moment: python -m tests.dying FUNCTION CALL ARGUMENT..."""

import itertools
import os
import pkgutil
import signal
import sys

from fce_cli.main import main

if __name__ == "__main__":
    owner, _, name = sys.argv.pop(1).rpartition(".")
    owner, fatal, calls = pkgutil.resolve_name(owner), int(sys.argv.pop(1)), itertools.count(1)
    function = getattr(owner, name)

    def counted(*arguments, **keywords):
        if next(calls) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **keywords)

    setattr(owner, name, counted)
    main()
