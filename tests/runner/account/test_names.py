import pytest

from runner.account.names import settings_apart, source_of

TIMED = "print(timeit.timeit(step))\n"


@pytest.mark.parametrize(
    "setting",
    [
        "torch.set_num_threads(1)",
        "torch.backends.cudnn.enabled = False",
        "torch.backends.cuda.preferred_linalg_library('magma')",
        "torch._C._set_mkldnn_enabled(False)",
        "gc.disable()",
    ],
)
def test_two_timings_of_one_statement_are_named_by_what_was_set_between_them(setting):
    files = {"bench.py": f"{TIMED}{setting}\nresults.setdefault('a', [])\n{TIMED}"}
    regions = [source_of([("bench.py", line)], [("bench.py", line)], 0, files) for line in (1, 4)]
    assert settings_apart(regions) == ["at first", setting]
