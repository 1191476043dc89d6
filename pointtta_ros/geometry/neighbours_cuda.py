"""Nearest neighbours on tensor cores.

A squared distance is a dot product of 16 half-precision numbers when each term is split into a high and a low
half, which keeps about 21 bits. The tile's number rides in the distance's lowest bits, so one `min` finds both.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = 64


@triton.jit
def _terms(cloud, index, AS_QUERY: tl.constexpr):  # type: ignore[no-untyped-def]
    """Columns 0-8: three products an axis (high high, high low, low high). 9-10 and 11-12: the squared lengths."""
    column = tl.arange(0, 16)[None, :]
    x = tl.clamp(tl.load(cloud + 3 * index), -8.0, 8.0)[:, None] * 16
    y = tl.clamp(tl.load(cloud + 3 * index + 1), -8.0, 8.0)[:, None] * 16
    z = tl.clamp(tl.load(cloud + 3 * index + 2), -8.0, 8.0)[:, None] * 16
    value = tl.where(column < 3, x, tl.where(column < 6, y, z))
    if AS_QUERY:
        value = -2 * value
        own, low = (column == 9) | (column == 10), ((column < 9) & (column % 3 == 2)) | (column == 10)
    else:
        own, low = (column == 11) | (column == 12), ((column < 9) & (column % 3 == 1)) | (column == 12)
    value = tl.where(column < 9, value, tl.where(own, x * x + y * y + z * z, tl.where(column < 13, 1.0, 0.0)))
    return tl.where(low, value - value.to(tl.float16).to(tl.float32), value).to(tl.float16)


@triton.jit(do_not_specialize=["count", "padded"])
def _pack(points, packed, count, padded, TILE: tl.constexpr):  # type: ignore[no-untyped-def]
    row, index = tl.program_id(1).to(tl.int64), tl.program_id(0) * TILE + tl.arange(0, TILE)
    terms = _terms(points + row * count * 3, tl.minimum(index, count - 1), False)
    tl.store(packed + (row * padded + index[:, None]) * 16 + tl.arange(0, 16)[None, :], terms)


@triton.jit(do_not_specialize=["asked", "count", "tiles", "tile_mask"])
def _nearest(queries, packed, found, asked, count, tiles, tile_mask, TILE: tl.constexpr):  # type: ignore[no-untyped-def]
    row, index = tl.program_id(1).to(tl.int64), tl.program_id(0) * TILE + tl.arange(0, TILE)
    mine = _terms(queries + row * asked * 3, tl.minimum(index, asked - 1), True)
    theirs = packed + (row * tiles * TILE + tl.arange(0, TILE)[None, :]) * 16 + tl.arange(0, 16)[:, None]
    best = tl.full((TILE, TILE), 0x7F000000, tl.int32)
    for tile in range(tiles):
        squared = tl.dot(mine, tl.load(theirs + tile * TILE * 16))
        best = tl.minimum(best, (squared.to(tl.int32, bitcast=True) & ~tile_mask) | tile)
    winner, lane = tl.min(best, 1, return_indices=True)
    tl.store(found + row * asked + index, tl.minimum((winner & tile_mask) * TILE + lane, count - 1), index < asked)


def nearest_cuda(queries: Tensor, points: Tensor) -> Tensor:
    rows, asked, count = len(queries), queries.shape[1], points.shape[1]
    tiles = triton.cdiv(count, TILE)
    packed = points.new_empty((rows, tiles * TILE, 16), dtype=torch.float16)
    found = queries.new_empty((rows, asked), dtype=torch.long)
    _pack[tiles, rows](points, packed, count, tiles * TILE, TILE)
    tile_mask = (1 << tiles.bit_length()) - 1
    _nearest[triton.cdiv(asked, TILE), rows](queries, packed, found, asked, count, tiles, tile_mask, TILE)
    return found
