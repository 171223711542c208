"""The ways to cut a depthwise convolution's rows into runs, with their estimated cycles."""

from collections.abc import Iterator
from typing import NamedTuple

from runner.frontend.graph.ops.windows import Conv
from runner.frontend.integers import ceil_div
from runner.kernels.conv.device.arithmetic import FLOAT_REGISTERS, VECTOR_REGISTERS
from runner.kernels.conv.device.depthwise import Run
from runner.kernels.conv.device.epilogue import Records
from runner.kernels.conv.device.patches_plan import DeviceGeometry
from runner.kernels.estimates import CALL, Work, device_of, fetch_cycles, stays_cached
from runner.kernels.layer import Cost, Layer
from runner.kernels.slide import COPY_CODE_BYTES, COPYING_A_WORD, WORD

WIDEST_TILE = 8  # pixels
LONGEST_TILE = 160  # multiplications
LONGEST_REACH = 62  # columns under a tile: the kernel keeps a bit for each
_AROUND_A_CHANNEL = Work(operations=4, loads=2, runs=1, branches=1)
_AROUND_A_TILE = Work(operations=14, loads=4, runs=3, stores=4, branches=1)
_FINDING_A_ROW = Work(operations=4)


class DepthwiseSchedule(NamedTuple):
    runs: tuple[Run, ...]
    stages_weights: bool
    cost: Cost
    ram_bytes: int  # with what a wider tile takes from the overlap of output and input
    constant_bytes: int


class DepthwiseCosts(NamedTuple):
    layer: Layer[Conv]
    geometry: DeviceGeometry
    lanes: int  # the channels that are taken together
    in_pairs: bool
    table_bytes: int  # of all weights and records

    @property
    def _registers(self) -> int:
        """For the sums and the weights."""
        is_float = self.layer.input.is_float
        if self.lanes > 1:
            return VECTOR_REGISTERS - (1 if is_float else 2)
        if is_float:
            return FLOAT_REGISTERS - 2
        return self.layer.target.registers - (5 if self.in_pairs else 3)

    @property
    def chunk(self) -> int:
        """A row's weights go in equal chunks that take at most half of the registers."""
        _, rows, columns, _ = self.geometry
        words = ceil_div(columns.size, 2) if self.in_pairs and rows.size == 1 else columns.size
        return ceil_div(words, ceil_div(words, ceil_div(self._registers, 2)))

    def _widest_tile(self) -> int:
        _, rows, columns, output = self.geometry
        sum_bytes = Records.of(self.layer).bias.itemsize
        in_registers = (self._registers - self.chunk) * WORD // sum_bytes
        in_reach = (LONGEST_REACH - columns.reach - columns.dilation) // columns.stride + 1
        in_code = LONGEST_TILE // (rows.size * columns.size)
        return max(1, min(WIDEST_TILE, in_registers, in_reach, in_code, output[2]))

    def _inside(self) -> range:
        """The outputs whose windows meet no padding."""
        (_, width, _), _, columns, _ = self.geometry
        last = (width + columns.before - columns.reach) // columns.stride
        return range(ceil_div(columns.before, columns.stride), last + 1)

    def _cuts(self, tile: int) -> Iterator[tuple[Run, ...]]:
        """Into runs whose tiles are at most this wide."""
        width, inside = self.geometry.output[2], self._inside()
        yield (Run(0, width, tile),)
        for start in range(inside.start, max(tile, inside.start) + 1):
            stop = start + max(0, min(inside.stop, width) - start) // tile * tile
            if stop <= width:
                bounds = ((0, start), (start, stop), (stop, width))
                yield tuple(Run(a, b, min(tile, b - a)) for a, b in bounds if a < b)

    def _loads(self, tile: int, chunk: int) -> int:
        """Of the inputs in one row, which are loaded again for each chunk of taps."""
        columns, count = self.geometry.columns, 0
        for first in range(0, columns.size, chunk):
            taps = range(first, min(first + chunk, columns.size))
            count += len(
                {p * columns.stride + t * columns.dilation for p in range(tile) for t in taps}
            )
        return count

    def _multiplying(self, tile: int) -> Work:
        device = device_of(self.layer)
        rows = self.geometry.rows.size
        size = self.geometry.columns.size
        loads = self._loads(tile, self.chunk)
        if not self.in_pairs:
            is_fused = self.layer.input.is_float or (self.lanes == 1 and device.has("dsp"))
            each = 1 if is_fused else 3 if device.is_thumb1 else 2
            return Work().plus(Work(each * size * tile, loads + size, loads), rows)
        two_rows = Work(loads + size * tile, 2 * loads + size, loads)
        loads, pairs = self._loads(tile, 2 * self.chunk), ceil_div(size, 2)
        last_row = Work(min(loads, tile * (size // 2)) + pairs * tile, loads + pairs, loads / 2)
        return Work().plus(two_rows, rows // 2).plus(last_row, rows % 2)

    def _work(self, run: Run) -> Work:
        """For one vector of channels of one tile."""
        (_, rows, columns, _), inside = self.geometry, self._inside()
        meets_padding = run.start < inside.start or run.stop > inside.stop
        # With more than one tile, a run has to test for the padding that it meets.
        tests = 3 * (columns.size - 1) * (meets_padding and run.stop - run.start > run.tile)
        work = _AROUND_A_CHANNEL.plus(Work(tests + rows.is_padded), rows.size)
        return work.plus(self._multiplying(run.tile)).plus(
            Records.of(self.layer).work(self.layer, run.tile)
        )

    def _schedule(self, runs: tuple[Run, ...], stages: bool) -> DepthwiseSchedule:
        device, y = device_of(self.layer), self.layer.output
        around = _AROUND_A_TILE.plus(_FINDING_A_ROW, self.geometry.rows.size)
        vectors, cycles, code = ceil_div(y.shape[3], self.lanes), 0.0, 0.0
        for run in runs:
            work, tiles = self._work(run), ceil_div(run.stop - run.start, run.tile)
            cycles += tiles * around.plus(work, vectors).cycles(device)
            code += around.plus(work).code_bytes(device)
            if work.code_bytes(device) > device.flash.code_cache:
                cycles += tiles * vectors * fetch_cycles(device, work.code_bytes(device))
            if not (stages or stays_cached(device, self.table_bytes)):
                cycles += tiles * fetch_cycles(device, self.table_bytes)
        if code > device.flash.code_cache:
            cycles += fetch_cycles(device, code)
        staged = stages * self.table_bytes
        per_call = CALL.plus(COPYING_A_WORD, staged / WORD).cycles(device)
        per_call += fetch_cycles(device, code + staged)
        per_row = cycles * y.shape[2] / self.geometry.output[2]
        cost = Cost(per_row, per_call, code_bytes=round(code) + stages * COPY_CODE_BYTES)
        # In a cascade a window sets the RAM, whatever the tile.
        lead = 0 if self.layer.by_rows else self.tile_bytes(max(run.tile for run in runs))
        return DepthwiseSchedule(runs, stages, cost, lead + staged, self.table_bytes)

    def tile_bytes(self, tile: int) -> int:
        return tile * self.layer.output.shape[3] * self.layer.output.dtype.itemsize

    def schedules(self) -> Iterator[DepthwiseSchedule]:
        widths = range(1, self._widest_tile() + 1)
        for runs in sorted({runs for tile in widths for runs in self._cuts(tile)}):
            yield self._schedule(runs, False)
            if not self.layer.by_rows:  # a cascade's call is too short to win a copy back
                yield self._schedule(runs, True)
