"""Sparse gradients in one of tensord's accumulators."""

import sys

import tensord

from tests.bench.state import gradients


def main(row_count: int) -> None:
    with tensord.connect() as session:
        accumulator = session.accumulator("gradients", "float32", gradients.SHAPE, sparse=True)
        gradients.serve(
            tensord.__version__,
            row_count,
            accumulator.apply_sparse,
            lambda: accumulator.take_sparse(gradients.GRADIENT_COUNT)[:2],
        )


if __name__ == "__main__":
    main(int(sys.argv[1]))
