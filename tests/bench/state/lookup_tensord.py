"""Look-ups in one of tensord's tables."""

import sys

import tensord

from tests.bench.state import lookup


def main(kind: str, size: int) -> None:
    contents = lookup.make_contents(kind, size)
    key, values = str if kind == "strings" else "int64", contents.values
    with tensord.connect() as session:
        table = session.table(kind, key, values.dtype, values.shape[1:], default=lookup.ABSENT)
        table.import_(contents.keys, values)
        lookup.serve(tensord.__version__, contents, table.lookup)
        session.delete(kind)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
