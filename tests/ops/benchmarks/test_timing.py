from sparsify.ops.benchmarks.timing import time_in_rounds


def test_the_calls_take_turns_and_each_is_repeated_to_fill_a_round():
    runs = []

    def watch(name, ms):
        return lambda repeats: runs.append((name, repeats)) or ms

    assert time_in_rounds([watch("quick", 3), watch("slow", 50)], rounds=2, round_ms=10) == [(3, 3), (50, 50)]
    assert runs[-4:] == [("quick", 4), ("slow", 1)] * 2
