"""`runner convert MODEL -o OUT.pb|OUT.tflite`"""

import argparse
from itertools import islice
from pathlib import Path

from runner.cli import flags
from runner.cli.report import Report
from runner.commands.conversion import PRECISIONS, Converted, convert
from runner.commands.conversion.quality import Quality
from runner.display.tables import Column, show, table
from runner.display.text import printable

_RUNTIMES = {"cpu": "MACE's CPU runtime", "micro": "MACE Micro", "tflm": "TFLite Micro"}
_LAYERS_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    flags.add_inputs(parser, required=False)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        required=True,
        help="a .tflite, or a MACE .pb with its .data beside it",
    )
    add("--precision", choices=PRECISIONS, help="default: the model's own")
    add(
        "--calibrate",
        metavar="SAMPLES",
        type=Path,
        nargs="+",
        help="typical inputs, such as a folder of images, from which integers take their scales",
    )
    add("--quantized-io", action="store_true", help="take and give integers in place of floats")
    add(
        "--keep",
        metavar="LAYER[=TYPE]",
        action="append",
        default=[],
        help="keep a layer, or those that match a pattern, as int16 or float32",
    )
    add(
        "--min-snr",
        metavar="DB",
        type=float,
        help="widen as few layers as give the outputs this signal-to-noise ratio",
    )


def execute(args: argparse.Namespace) -> Report:
    result = convert(
        args.model,
        args.output,
        args.precision,
        args.calibrate,
        args.inputs or None,
        pixels=args.pixels,
        quantized_io=args.quantized_io,
        keep=args.keep,
        min_snr=args.min_snr,
    )
    return Report(result, lambda: _show(result))


def _show(result: Converted) -> None:
    print(f"Wrote {' and '.join(map(printable, result.files))}")
    arena = (
        ""
        if result.arena_bytes is None
        else f", offsets into an arena of {result.arena_bytes:,} bytes"
    )
    print(f"{result.ops:,} ops, {result.weight_bytes:,} bytes of weights{arena}")
    for runtime, found in result.obstacles.items():
        if not found:
            print(f"{_RUNTIMES[runtime]} can run it")
            continue
        layer, reason = next(iter(found.items()))
        more = f" (and {len(found) - 1:,} more)" if len(found) > 1 else ""
        print(printable(f"{_RUNTIMES[runtime]} cannot run the layer {layer}{more}: {reason}"))
    if result.quality:
        _show_quality(result.quality)


def _show_quality(quality: Quality) -> None:
    for dtype in sorted(set(quality.wider_layers.values())):
        names = [name for name, own in quality.wider_layers.items() if own == dtype]
        more = f" and {len(names) - _LAYERS_SHOWN:,} more" if len(names) > _LAYERS_SHOWN else ""
        print(printable(f"In {dtype}: {', '.join(names[:_LAYERS_SHOWN])}{more}"))
    print(f"\nAgainst the source, on the {quality.samples:,} calibration sample(s):\n")
    figures = Column("SNR dB", numeric=True), Column("top-1 agrees", numeric=True)
    rows = [
        (y.name, f"{y.snr_db:.1f}", "" if y.top1_agreement is None else f"{y.top1_agreement:.1%}")
        for y in quality.outputs
    ]
    show(table([Column("output", elastic=True), *figures], rows))
    if worst := list(islice(quality.layer_snr_db.items(), _LAYERS_SHOWN)):
        columns = (
            Column("layers that lose most", elastic=True),
            Column("SNR dB if only it is rounded", numeric=True),
        )
        show("", table(columns, [(name, f"{snr:.1f}") for name, snr in worst]))
