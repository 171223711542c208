import pytest

from runner.display import tables
from runner.display.short_names import telling_parts
from runner.display.tables import Column, show, table

NAMES = [f"a_long_model_name/block_{n}/normalization/FusedBatchNorm" * 2 for n in (10, 11, 12)]
COLUMNS = [Column("layer", elastic=True), Column("shape", optional=True), Column("bytes")]


@pytest.mark.parametrize(("width", "has_shapes"), [(100, True), (30, False)])
def test_shortened_names_still_differ(capsys, monkeypatch, width, has_shapes):
    screen = tables.console()
    screen.width = width
    monkeypatch.setattr(tables, "console", lambda: screen)
    show(table(COLUMNS, [(name, "1x8", "64") for name in NAMES]))
    _, _, *rows = capsys.readouterr().out.splitlines()
    for number, row in zip((10, 11, 12), rows, strict=True):
        assert f"block_{number}" in row and len(row) <= width
        assert ("1x8" in row) == has_shapes


def test_a_name_keeps_each_word_that_it_needs_to_differ():
    stages = ("expand", "depthwise", "project")
    names = [f"MobilenetV2/expanded_conv_{n}/{s}/Relu6;other" for n in (1, 2) for s in stages]
    short = telling_parts([*names, "a/long/name/of/a/recurrent/cell x128"], 18)
    assert short[1] == "…conv_1/depthwise…" and short[-1].endswith("cell x128")
    assert len(set(short)) == 7 and max(map(len, short)) <= 18


def test_a_wide_terminal_shows_whole_names(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")  # so that it counts as a terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    show(table(COLUMNS, [(NAMES[0], "1x8", "64")]))
    assert NAMES[0] in capsys.readouterr().out
