"""Multiplies a band of patches by all the filters.

A block of filters goes over the whole band before the next, so its weights leave flash once for the
band. A *tile* is the pixels whose sums for one block are in registers together.
"""

from typing import Any, NamedTuple

from runner.kernels.conv.device.epilogue import Finishing, finish_pixels
from runner.kernels.conv.device.nibbles import Nibbles, unpack_nibbles
from runner.kernels.simd.lanewise import cast, dot, first_lane, holds_floats, multiply_add, splat
from runner.kernels.simd.loops import lesser, span, unrolled
from runner.kernels.simd.memory import dot_depth, is_same_place, load, registers, reinterpret, store
from runner.kernels.simd.scalar import (
    dot_pairs,
    even_bytes,
    in_register,
    in_turn,
    load_aligned,
    load_in_turn,
    load_word,
    odd_bytes,
    opaque,
    shift_exactly,
    with_lane,
)
from runner.kernels.simd.types import Function, Pointer, Simd, Vector, kernel
from runner.kernels.slide import Lengths, copy_words

# Loads are half as long if they use the first eight registers, so the sums take the last.
_PATCH_POINTER, _WEIGHT_POINTER, FIRST_OPERAND = 0, 1, 2
_LINK_REGISTER = 13  # it is r14, and so an even one


class Multiplier(NamedTuple):
    """How a tile's sums take in one *group*: the elements of a patch that are used at once."""

    accumulate: Function  # the functions below come in threes
    total_of: Function
    add_group: Function  # to the sum of a patch's own elements
    filters: Simd  # in one sum
    accumulator: Any
    group: Simd
    block: int  # of filters
    run: int  # the loads of weights that come in a row
    borrows: int  # see accumulate_pairs
    low_bits: int  # that the totals of its second filters then keep
    last_register: int  # that it names for its sums, or 0 if LLVM chooses them
    steps_pointers: int  # after every group, which Helium's loads do for free


class PatchTile(NamedTuple):
    pixels: int
    step: int  # from one patch to the next
    unroll: int  # groups in a turn of the innermost loop
    is_aligned: int  # whether every patch starts at a word
    is_alone: int  # whether a band never has more than one such tile


class BandProduct(NamedTuple):
    multiplier: Multiplier
    weights: Pointer  # by block: group, filter and element, and then the block's record
    block_words: tuple[int, int]  # of the weights, and with the record
    filters: int
    depth: int  # the elements in a patch
    groups: int  # in the same
    lengths: Lengths
    staged: Pointer  # room for a block in RAM
    stages: int
    nibbles: Nibbles
    # Weights are stored with this added, so that they fit a byte. A term for each pixel undoes it.
    weight_offset: int
    pixel_terms: Pointer
    finishing: Finishing


@kernel
def accumulate_plainly(
    how: Multiplier, sums: Any, x: Pointer, weights: Pointer, tile: PatchTile
) -> None:
    """One element of each patch, times a vector of filters or a single one."""
    count, values, loaded = how.block // how.filters.lanes, registers(sums[0]), registers(sums[0])
    for pixel in unrolled(tile.pixels):
        value = cast(load_in_turn(how.group, x + pixel * tile.step), how.accumulator)
        values[pixel] = splat(how.filters, first_lane(value), value)
    for index in unrolled(count):
        for ahead in unrolled(min(how.run, count)):
            if index % how.run == 0 and index + ahead < count:
                place = weights + (index + ahead) * how.filters.lanes
                loaded[index + ahead] = cast(load_in_turn(how.filters, place), how.accumulator)
        if index == 0 and how.filters.lanes == 1 and holds_floats(sums[0]):
            for pixel in unrolled(tile.pixels):  # or LLVM would multiply between the loads
                values[pixel] = in_turn(values[pixel])
        for pixel in unrolled(tile.pixels):
            slot = index * tile.pixels + pixel
            total = multiply_add(loaded[index], values[pixel], sums[slot])
            sums[slot] = (
                in_register(total, how.last_register - slot)
                if how.last_register
                else in_turn(total)
            )


@kernel
def plain_total(how: Multiplier, simd: Simd, sums: Any, slot: int, pixels: int) -> Vector:
    return sums[slot]


@kernel
def add_element(how: Multiplier, total: Vector, x: Pointer) -> Vector:
    return total + cast(load(how.group, x), total)


@kernel
def accumulate_dots(
    how: Multiplier, sums: Any, x: Pointer, weights: Pointer, tile: PatchTile
) -> None:
    """Helium's dot product of two whole vectors, which adds to a scalar register."""
    values = registers(load(how.group, x))
    for pixel in unrolled(tile.pixels):
        place = x + pixel * tile.step
        values[pixel] = (
            load_aligned(how.group, place) if tile.is_aligned else load_in_turn(how.group, place)
        )
    for index in unrolled(how.block):
        weight = cast(load_aligned(how.group, weights + index * how.group.lanes), x)
        for pixel in unrolled(tile.pixels):
            slot = index * tile.pixels + pixel
            total = dot(sums[slot], values[pixel], weight)
            sums[slot] = in_register(total, min(2 * slot, _LINK_REGISTER))


@kernel
def dots_total(how: Multiplier, simd: Simd, sums: Any, slot: int, pixels: int) -> Vector:
    total = splat(simd, 0, how.accumulator)
    for lane in unrolled(min(simd.lanes, how.block)):
        filter_number = slot // pixels * simd.lanes + lane
        total = with_lane(total, lane, sums[filter_number * pixels + slot % pixels])
    return total


@kernel
def add_vector(how: Multiplier, total: Vector, x: Pointer) -> Vector:
    return dot(total, load(how.group, x), splat(how.group, 1, x))


@kernel
def add_pairs(
    how: Multiplier, sums: Any, first: int, values: Any, pixels: int, weight: Vector
) -> None:
    for pixel in unrolled(pixels):
        total = dot_pairs(sums[first + pixel], values[pixel], weight)
        sums[first + pixel] = in_register(total, how.last_register - first - pixel)


@kernel
def accumulate_pairs(
    how: Multiplier, sums: Any, x: Pointer, weights: Pointer, tile: PatchTile
) -> None:
    """SMLAD. Each int16 of the weights has one filter's byte low and the next filter's high.

    If it `borrows`, the high one is never unpacked: the whole int16 is multiplied, which sums 256
    times the second filter plus the first, and the first is taken off at the end. A group is two
    staged int16, or else four bytes straight from the input.
    """
    couples, pixels, is_direct = how.block // 2, tile.pixels, dot_depth(x) == 4
    fours, values, words = registers(sums[0]), registers(sums[0]), registers(sums[0])
    first_value = FIRST_OPERAND + is_direct * pixels
    first_word = first_value + pixels
    for half in unrolled(how.group.lanes // 2):
        for pixel in unrolled(pixels):
            if half == 0:
                four = in_register(load_word(x + pixel * tile.step), FIRST_OPERAND + pixel)
                fours[pixel] = values[pixel] = four
        for couple in unrolled(couples):
            for ahead in unrolled(min(how.run, couples)):
                if couple % how.run == 0 and couple + ahead < couples:
                    word = load_word(weights + 4 * (half * couples + couple + ahead))
                    words[couple + ahead] = in_register(word, first_word + ahead)
            for pixel in unrolled(pixels):
                if is_direct and couple == 0:
                    pair = odd_bytes(fours[pixel], x) if half else even_bytes(fours[pixel], x)
                    values[pixel] = in_register(pair, first_value + pixel)
            word, own = words[couple], first_word + couple % how.run
            high = word
            if not how.borrows:
                high = in_register(odd_bytes(word, "int8"), first_word + min(how.run, couples))
            add_pairs(how, sums, (2 * couple + 1) * pixels, values, pixels, high)
            low = in_register(even_bytes(in_register(word, own), "int8"), own)
            add_pairs(how, sums, 2 * couple * pixels, values, pixels, low)


@kernel
def pairs_total(how: Multiplier, simd: Simd, sums: Any, slot: int, pixels: int) -> Vector:
    if how.borrows and slot // pixels % 2:
        return shift_exactly(sums[slot] - sums[slot - pixels], 8 - how.low_bits)
    return sums[slot]


@kernel
def add_pair(how: Multiplier, total: Vector, x: Pointer) -> Vector:
    return dot_pairs(total, load_word(x), splat(how.filters, 0x10001, total))


@kernel
def _held(how: Multiplier, x: Pointer, weights: Pointer) -> Any:
    """The pointers, computed by now, and in the registers that the sums leave for them."""
    if how.steps_pointers:  # odd ones, since dot products add only to even ones
        return in_register(x, 1), in_register(weights, 3)
    if how.last_register:
        return in_register(x, _PATCH_POINTER), in_register(weights, _WEIGHT_POINTER)
    return opaque(x), opaque(weights)


@kernel
def _take_group(how: Multiplier, sums: Any, x: Pointer, weights: Pointer, tile: PatchTile) -> Any:
    how.accumulate(how, sums, x, weights, tile)
    x, weights = x + how.group.lanes, weights + how.block * how.group.lanes
    return _held(how, x, weights) if how.steps_pointers else (x, weights)


@kernel
def sum_tile(
    how: Multiplier, sums: Any, x: Pointer, weights: Pointer, groups: int, tile: PatchTile
) -> Any:
    """Adds to the sums. Gives the pointers as they end, so no register need keep their start."""
    turns = groups // tile.unroll
    end = x + turns * tile.unroll * how.group.lanes
    while True:  # with no counter, which would take a register
        for _ in unrolled(tile.unroll):
            x, weights = _take_group(how, sums, x, weights, tile)
        if turns == 1:
            break
        if not how.steps_pointers:
            x, weights = _held(how, x, weights)
        if is_same_place(x, end):
            break
    for _ in unrolled(groups % tile.unroll):
        x, weights = _take_group(how, sums, x, weights, tile)
    return x, weights


@kernel
def find_pixel_terms(product: BandProduct, patches: Pointer, step: int, count: int) -> None:
    how, one, lanes = product.multiplier, product.lengths.one, product.multiplier.group.lanes
    turns, looped = product.depth // (8 * lanes), product.depth // (8 * lanes) * 8 * lanes
    for pixel in span(0, count):
        total, x = splat(one, 0, how.accumulator), patches + pixel * step
        for turn in span(0, turns):
            for index in unrolled(8):
                total = how.add_group(how, total, x + (8 * turn + index) * lanes)
        for index in unrolled((product.depth - looped) // lanes):
            total = how.add_group(how, total, x + (looped + index * lanes))
        for index in unrolled(product.depth % lanes):
            total += cast(load(one, x + (product.depth - 1 - index)), total)
        store(product.pixel_terms + pixel, total * -product.weight_offset)


@kernel
def block_of(product: BandProduct, number: int) -> tuple[Pointer, int]:
    """Its weights, in RAM if they are staged, and its first channel."""
    size, words = product.multiplier.block, product.block_words[1]
    channel = number * size
    if product.filters % size:  # the last block moves back, to end with the filters
        channel = lesser(channel, product.filters - product.finishing.stored)
    packed, unpacked = product.nibbles.words, product.block_words[0]
    record = words - unpacked
    block = reinterpret(product.weights, "int32") + number * (packed + record if packed else words)
    if packed:
        unpack_nibbles(product.lengths.one, product.nibbles, product.staged, block)
        copy_words(product.lengths, product.staged + unpacked, block + packed, record, 0)
        block = product.staged
    elif product.stages:
        copy_words(product.lengths, product.staged, block, words, 0)
        block = product.staged
    return reinterpret(block, product.weights), channel


@kernel
def record_of(product: BandProduct, weights: Pointer) -> Pointer:
    words = reinterpret(weights, "int32") + product.block_words[0]
    return reinterpret(words, product.multiplier.accumulator)


@kernel
def _start_sums(product: BandProduct, sums: Any, weights: Pointer, pixels: int) -> None:
    how = product.multiplier
    for index in unrolled(how.block // how.filters.lanes):
        start = splat(how.filters, 0, how.accumulator)
        if product.finishing.starts_from_bias:
            start = load_in_turn(
                how.filters, record_of(product, weights) + index * how.filters.lanes
            )
        for pixel in unrolled(pixels):
            sums[index * pixels + pixel] = start


@kernel
def multiply_band(
    product: BandProduct, tile: PatchTile, patches: Pointer, at: Any, tiles: int
) -> None:
    """`at` has the number of the first pixel in the output, and in the band."""
    how, finishing, (first_pixel, place) = product.multiplier, product.finishing, at
    simd, epilogue = finishing.simd, finishing.epilogue
    sums = registers(splat(how.filters, 0, how.accumulator))
    totals = registers(splat(simd, 0, how.accumulator))
    depth = product.groups * how.group.lanes
    for turn in span(0, (product.filters + how.block - 1) // how.block):
        weights, channel = block_of(product, turn)
        x = reinterpret(patches, patches)
        y = epilogue.output + (first_pixel * epilogue.pitch + channel)
        pixel, end = 0, y + tiles * tile.pixels * epilogue.pitch
        while True:
            if how.last_register:
                x, weights = _held(how, x, weights)
            _start_sums(product, sums, weights, tile.pixels)
            x, weights = sum_tile(how, sums, x, weights, product.groups, tile)
            weights += -depth * how.block
            for vector in unrolled((finishing.stored + simd.lanes - 1) // simd.lanes):
                own = record_of(product, weights) + vector * simd.lanes
                low_bits = vector % 2 * how.low_bits
                for index in unrolled(tile.pixels):
                    total = how.total_of(how, simd, sums, vector * tile.pixels + index, tile.pixels)
                    if product.weight_offset:
                        total += splat(simd, product.pixel_terms[place + pixel + index], total) * (
                            1 << low_bits
                        )
                    totals[index] = total
                where = (first_pixel + pixel, channel + vector * simd.lanes)
                finish_pixels(
                    finishing, totals, tile.pixels, own, y + vector * simd.lanes, where, low_bits
                )
            if tile.is_alone:
                break
            # The pointers step before the test, and the loop ends in a single branch.
            x, weights = _held(how, x + (tile.pixels * tile.step - depth), weights)
            y, pixel = opaque(y + tile.pixels * epilogue.pitch), pixel + tile.pixels
            if is_same_place(y, end):
                break
