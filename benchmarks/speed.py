"""`make bench`: every interface beside its baseline, and growth with the size of the model."""

from benchmarks import batch, serving
from benchmarks.common import COMPARISON, main, table


def interfaces(data):
    table(COMPARISON, (row for part in (*serving.ROWS, *batch.ROWS) for row in part(data)))


if __name__ == "__main__":
    main(interfaces, batch.large_models)
