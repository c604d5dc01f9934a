"""The one test that a worker's pytest session runs, once for each request."""


def test_turn(benchmark, answer):
    answer(benchmark)
