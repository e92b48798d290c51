"""The steps of `fce run` for a tiny recipe, with no flow around them."""

import sys

from fce_core.runtime.allocator import keep_freed_memory
from fce_core.runtime.startup import collect_garbage_seldom

if __name__ == "__main__":
    collect_garbage_seldom()
    keep_freed_memory()
    import skops.io  # noqa: F401 (first, as the command imports it)

    from fce_core.pipeline.report import write_report
    from fce_core.storage.store import open_store
    from tests.running import finished

    write_report(open_store(), finished(open_store(), sys.argv[1]).run)
