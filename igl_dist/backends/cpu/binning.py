"""The CPU's form of a one-hot matrix product: add up the table rows of the samples that have a level.

Samples at level 0 cost nothing, which in images and text is most of them.
"""

from typing import Any

from llvmlite import ir
from numba import types

from igl_dist.backends.base import SAMPLE_TILE
from igl_dist.backends.cpu.jit import Value, inlined, intrinsic
from igl_dist.backends.cpu.vectors import address, call_llvm, repeat_lane

NARROW, WIDE = 64, 256  # table columns that one pass adds up
WORD = 64


def padded_columns(columns: int) -> int:
    return -(-columns // NARROW) * NARROW


def row_adder(width: int) -> Any:
    def add_rows(
        typing: Any, sums: Any, at: Any, table: Any, column: Any, levels: Any, first: Any, level: Any
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            long, lanes = ir.IntType(64), lambda bits, count=width: ir.VectorType(ir.IntType(bits), count)
            columns = builder.extract_value(context.make_array(table)(context, builder, values[2]).shape, 1)
            wanted = repeat_lane(builder, builder.trunc(values[6], ir.IntType(8)), WORD)
            # A tile's total fits 16 bits, and stays in registers.
            total = ir.Constant(lanes(16), None)
            seen = long(0)
            for offset in range(0, SAMPLE_TILE, WORD):
                start = builder.add(values[5], long(offset))
                found = builder.load(
                    address(context, builder, levels, values[4], start, lanes(8, WORD)), align=1
                )
                bits = builder.bitcast(builder.icmp_unsigned("==", found, wanted), long)
                seen = builder.or_(seen, bits)
                entry = builder.block
                test, body, done = (builder.append_basic_block() for _ in range(3))
                builder.branch(test)

                builder.position_at_end(test)
                left, so_far = builder.phi(long), builder.phi(lanes(16))
                left.add_incoming(bits, entry)
                so_far.add_incoming(total, entry)
                builder.cbranch(builder.icmp_unsigned("!=", left, long(0)), body, done)

                builder.position_at_end(body)
                sample = builder.add(
                    call_llvm(builder, "llvm.cttz.i64", long, left, ir.IntType(1)(1)), long(offset)
                )
                cell = builder.add(builder.mul(sample, columns), values[3])
                row = builder.load(address(context, builder, table, values[2], cell, lanes(8)), align=1)
                so_far.add_incoming(builder.add(so_far, builder.sext(row, lanes(16))), body)
                left.add_incoming(builder.and_(left, builder.sub(left, long(1))), body)
                builder.branch(test)

                builder.position_at_end(done)
                total = so_far
            with builder.if_then(builder.icmp_unsigned("!=", seen, long(0))):
                target = address(context, builder, sums, values[0], values[1], lanes(32))
                added = builder.add(builder.load(target, align=1), builder.sext(total, lanes(32)))
                builder.store(added, target, align=1)

        index = types.int64
        return types.void(sums, index, table, index, levels, index, index), generate

    return intrinsic(add_rows)


add_narrow_rows, add_wide_rows = row_adder(NARROW), row_adder(WIDE)


@inlined
def add_rows(sums: Value, at: Value, table: Value, levels: Value, first: Value, level: Value) -> None:
    """Add to `sums`, from flat index `at`, the rows of `table` (int8 [SAMPLE_TILE, padded columns]) of the
    samples whose byte in `levels`, from flat index `first`, is `level`."""
    columns = table.shape[1]
    wide = columns - columns % WIDE
    for column in range(0, wide, WIDE):
        add_wide_rows(sums, at + column, table, column, levels, first, level)
    for column in range(wide, columns, NARROW):
        add_narrow_rows(sums, at + column, table, column, levels, first, level)
