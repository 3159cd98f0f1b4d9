import tracemalloc

from hypothesis import given, settings
from hypothesis import strategies as st

from phrasebar.cache import Cache


@settings(max_examples=20)
@given(st.lists(st.integers(1, 2_000_000), min_size=5, max_size=30))
def test_a_cache_holds_no_more_than_its_bytes_and_always_answers(sizes):
    tracemalloc.start()
    cache = Cache(lambda size: {"words": ["ж" * size]}, mebibytes=1)
    right = all(len(cache[size]["words"][0]) == size for size in sizes)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (right, held < 1.05 * 2**20) == (True, True)
