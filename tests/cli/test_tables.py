import pytest

from runner.cli import tables
from runner.cli.tables import Column, show, table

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
