"""The `tutti` command."""

import atexit
import gc
import io
import os
import sys

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def main() -> None:
    # A command is mostly imports, which make no garbage. Looking for it there and at exit would double its time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)
    os.environ["DJANGO_SETTINGS_MODULE"] = os.environ.get("TUTTI_SETTINGS", "platform_site.settings")
    try:
        execute_from_command_line(["tutti", *sys.argv[1:]])
    except ImproperlyConfigured as error:
        sys.exit(f"tutti: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
