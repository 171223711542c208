"""A long run of the fuzzer: python -m tests.fuzz onnx --count 100000 --keep failures"""

import argparse
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.fuzz.campaign import campaign
from tests.fuzz.seeds import FORMATS
from tests.fuzz.victim import OUTCOMES, Victim

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("formats", nargs="+", choices=FORMATS)
parser.add_argument("--first", type=int, default=0, help="the number of the first mutant")
parser.add_argument("--count", type=int, default=10_000, help="mutants of each format")
parser.add_argument("--keep", type=Path, required=True, help="a folder for those that fail")
flags = parser.parse_args()

numbers, failures = range(flags.first, flags.first + flags.count), 0
with closing(Victim()) as victim:
    for kind in flags.formats:
        outcomes = Counter()
        for place, outcome in campaign(victim, kind, numbers, flags.keep.absolute()):
            if outcome not in OUTCOMES:
                print(f"{place}: {outcome}", flush=True)
            outcomes[outcome if outcome in OUTCOMES else "failed"] += 1
        print(kind, dict(outcomes), flush=True)
        failures += outcomes["failed"]
raise SystemExit(bool(failures))
