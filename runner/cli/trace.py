"""The file of `--trace`."""

import json
from pathlib import Path

from runner.model import Feeds, Model
from runner.output_files import output_file


def write_trace(path: Path, model: Model, feeds: Feeds) -> None:
    """In the Trace Event Format, whose times are microseconds."""
    timeline = model.timeline(feeds)
    lanes = [
        {"ph": "M", "pid": 0, "tid": n, "name": "thread_name", "args": {"name": f"thread {n}"}}
        for n in sorted({thread for _, thread, _, _ in timeline})
    ]
    spans = [
        {"ph": "X", "pid": 0, "tid": n, "name": name, "ts": start * 1e6, "dur": (end - start) * 1e6}
        for name, n, start, end in timeline
    ]
    with output_file(path) as file:
        file.write(json.dumps({"traceEvents": lanes + spans, "displayTimeUnit": "ns"}).encode())
