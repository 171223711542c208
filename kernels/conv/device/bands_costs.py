"""The schedules of `convolve_bands` that suit a layer, with their estimated cycles and memory."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from runner.frontend.graph.ops.windows import Conv
from runner.frontend.integers import ceil_div, round_up
from runner.kernels.conv.device.arithmetic import TileShape
from runner.kernels.conv.device.epilogue import Records
from runner.kernels.conv.device.nibbles import Nibbles
from runner.kernels.conv.device.patches_plan import Gathering
from runner.kernels.estimates import (
    CALL,
    TURN,
    Work,
    device_of,
    fetch_cycles,
    loop_room,
    stays_cached,
)
from runner.kernels.layer import Cost, Layer
from runner.kernels.slide import COPY_CODE_BYTES, COPYING_A_WORD, WORD

LAST_TILE_UNROLL = 4  # a tile that runs seldom is not worth more code
_BANDS = (1, 2, 4, 8, 16, 32)  # in tiles
_TILES_TRIED = 2
_LONGEST_UNROLL = 32
_UNPACKING_A_WORD = Work(operations=3.2, loads=0.5, runs=0.5, stores=1, branches=0.06)
_UNPACKING_CODE_BYTES = 400
_FLASH_FOR_RAM = 8  # the bytes of flash that a byte of RAM must save
_AROUND_A_TILE = Work(operations=5, loads=3, runs=2, stores=2, branches=1)
_AROUND_A_BLOCK = Work(operations=8, loads=4, runs=2, stores=3, branches=1)
_AROUND_A_BAND = Work(operations=25, loads=8, runs=5, stores=6, branches=3)


class BandSchedule(NamedTuple):
    gathering: Gathering
    tile: TileShape
    last_tile: int  # its pixels
    unroll: int
    band: int  # pixels
    stages_weights: bool
    cost: Cost
    ram_bytes: int
    constant_bytes: int
    nibbles: Nibbles = Nibbles()


def block_bytes(gathering: Gathering, records: Records, block: int) -> tuple[int, int]:
    """Of a block's weights, and with its record."""
    how = gathering.how
    weights = round_up(gathering.groups * how.group * block * how.stored.itemsize, WORD)
    return weights, weights + block * records.channel_bytes


class _TileCosts:
    """Of one tile and one block."""

    def __init__(
        self, layer: Layer[Conv], gathering: Gathering, records: Records, tile: TileShape
    ) -> None:
        how, device, self._groups = gathering.how, device_of(layer), gathering.groups
        vectors = ceil_div(tile.block, 1 if how.accumulator.itemsize > 4 else device.lanes)
        group, starting = how.work(layer, tile), Work(tile.pixels * tile.block / how.lanes)
        rest = _AROUND_A_TILE.plus(records.work(layer, tile.pixels), vectors)
        rest = rest.plus(starting, 0.5 * (how.kind != "plain"))  # taking pairs or dots apart
        self._straight = rest.plus(group, self._groups).cycles(device)
        self._starting, self._turn = starting.cycles(device), TURN.cycles(device)
        self._group_bytes = group.code_bytes(device)
        self._rest_bytes = rest.plus(starting).plus(TURN).code_bytes(device)
        # A Thumb-1 load reaches only 32 elements past its pointer.
        self._longest = _LONGEST_UNROLL // tile.block if device.is_thumb1 else _LONGEST_UNROLL

    def cycles(self, unroll: int) -> float:
        turns = self._groups // unroll
        return self._straight + (self._starting + turns * self._turn if turns > 1 else 0)

    def code_bytes(self, unroll: int) -> float:
        return self._rest_bytes + self._group_bytes * (unroll + self._groups % unroll)

    def best_unroll(self, room: float) -> int:
        longest = min(self._longest, self._groups, int(room / self._group_bytes))
        fitting = (n for n in range(2, longest + 1) if self.code_bytes(n) <= room)
        return min((1, *fitting), key=lambda n: (self.cycles(n), self.code_bytes(n), -n))


def _schedules_of_tile(
    layer: Layer[Conv], gathering: Gathering, records: Records, tile: TileShape
) -> Iterator[BandSchedule]:
    device, how, (*image, filters) = device_of(layer), gathering.how, layer.output.shape
    width, pixels = image[2], math.prod(image)
    # A line is the pixels that are cut into bands.
    line = width if gathering.stops_at_rows else pixels
    last_pixels = line % tile.pixels
    if layer.by_rows and not gathering.stops_at_rows:  # each call then decides what is left over
        line, last_pixels = tile.pixels, int(tile.pixels > 1)
    tiles, left_over = divmod(line, tile.pixels)
    blocks = ceil_div(filters, tile.block)
    each_block = block_bytes(gathering, records, tile.block)[1]
    all_blocks = blocks * each_block
    whole = _TileCosts(layer, gathering, records, tile)
    last = _TileCosts(layer, gathering, records, tile._replace(pixels=last_pixels or 1))

    def fetching(size: float) -> float:
        return fetch_cycles(device, size)

    def band_costs(size: int, stages: bool) -> tuple[float, int]:
        """The cycles of a line but for its tiles, and the bytes of RAM."""
        band, passes = size * tile.pixels, ceil_div(tiles, size) + bool(left_over)
        bands = ceil_div(line, band)
        cycles = bands * (_AROUND_A_BAND.cycles(device) + gathering.cycles(line / bands))
        around = _AROUND_A_BLOCK.plus(COPYING_A_WORD, stages * each_block / WORD)
        cycles += passes * blocks * around.cycles(device)
        if not stays_cached(device, all_blocks):
            stays = stages or stays_cached(device, each_block)
            cycles += fetching((passes if stays else tiles + bool(left_over)) * all_blocks)
        terms = band * how.accumulator.itemsize * bool(how.weight_offset)
        staged = gathering.staged_elements(band) * how.staged.itemsize
        return cycles, staged + terms + stages * each_block

    sizes = sorted({min(size, tiles) for size in _BANDS}) if gathering.gathers else [1]
    may_stage = tiles > 1 and gathering.gathers and not stays_cached(device, each_block)
    stagings = (False, True) if may_stage and device.flash.wait else (False,)
    by_band = {choice: band_costs(*choice) for choice in product(sizes, stagings)}

    room, block_code = loop_room(device), _AROUND_A_BLOCK.code_bytes(device)
    band_code = block_code + _AROUND_A_BAND.code_bytes(device) + gathering.code_bytes
    unrolls = {
        whole.best_unroll(each) for each in (room - block_code, room - band_code, room / 2, 0)
    }
    first_fetch = CALL.cycles(device) + fetching(all_blocks * stays_cached(device, all_blocks))
    for unroll, ((size, stages), (cycles, ram)) in product(sorted(unrolls), by_band.items()):
        last_unroll = min(unroll, LAST_TILE_UNROLL)
        looped = whole.code_bytes(unroll) + band_code + stages * COPY_CODE_BYTES
        code = looped + (last.code_bytes(last_unroll) + block_code if last_pixels else 0)
        cycles += blocks * (
            tiles * whole.cycles(unroll) + bool(left_over) * last.cycles(last_unroll)
        )
        if code > device.flash.code_cache and line < pixels:
            cycles += fetching(code)
        if looped > device.flash.code_cache:
            cycles += fetching((ceil_div(tiles, size) - 1) * looped)
        batch = line / width if line < pixels and not gathering.stops_at_rows else 1
        cost = Cost(cycles * width / line, first_fetch + fetching(code), batch, round(code))
        band = size * tile.pixels
        yield BandSchedule(
            gathering, tile, last_pixels, unroll, band, stages, cost, ram, all_blocks
        )


def _best_tiles(layer: Layer[Conv], gathering: Gathering) -> set[TileShape]:
    """The few that multiply fastest, and the fastest of each lesser width."""
    how, device, (*image, filters) = gathering.how, device_of(layer), layer.output.shape

    def cycles(tile: TileShape) -> float:
        work = _AROUND_A_TILE.plus(how.work(layer, tile), gathering.groups)
        return ceil_div(filters, tile.block) * work.cycles(device) / tile.pixels

    widest = image[2] if gathering.stops_at_rows else math.prod(image)
    tiles = sorted((tile for tile in how.tiles(layer) if tile.pixels <= widest), key=cycles)
    narrower = {tile.pixels: tile for tile in reversed(tiles) if tile.pixels < tiles[0].pixels}
    return {*tiles[:_TILES_TRIED], *narrower.values()}


def band_schedules(
    layer: Layer[Conv], gathering: Gathering, records: Records
) -> Iterator[BandSchedule]:
    for tile in sorted(_best_tiles(layer, gathering)):
        yield from _schedules_of_tile(layer, gathering, records, tile)


def with_nibbles(
    layer: Layer[Conv], schedule: BandSchedule, records: Records, extremes: tuple[int, int]
) -> BandSchedule | None:
    """The same for weights within `extremes`, packed in four bits. None if that is not worth it."""
    how, block, cost = schedule.gathering.how, schedule.tile.block, schedule.cost
    lowest, highest = (n + how.weight_offset for n in extremes)
    if how.group > 1:  # patches may be padded, with weights of 0
        lowest, highest = min(lowest, 0), max(highest, 0)
    weight_bytes, staged = block_bytes(schedule.gathering, records, block)
    nibbles = Nibbles.of(weight_bytes // WORD, lowest, how.stored.kind == "i", how.borrows)
    blocks = schedule.constant_bytes // staged
    saved = blocks * (weight_bytes - nibbles.words * WORD)
    if highest - lowest > 15 or schedule.stages_weights or saved < _FLASH_FOR_RAM * staged:
        return None
    each_band = blocks * weight_bytes / WORD * _UNPACKING_A_WORD.cycles(device_of(layer))
    bands = layer.output.shape[2] / schedule.band
    bands = math.ceil(bands) if schedule.gathering.stops_at_rows else bands
    return schedule._replace(
        stages_weights=True,
        cost=cost._replace(
            per_row=cost.per_row + bands * each_band,
            code_bytes=cost.code_bytes + _UNPACKING_CODE_BYTES,
        ),
        ram_bytes=schedule.ram_bytes + staged,
        constant_bytes=schedule.constant_bytes - saved,
        nibbles=nibbles,
    )
