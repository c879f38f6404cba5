import pytest

from runner.repros.settings import changes_a_setting_midway

HEAD = "import torch\n"


@pytest.mark.parametrize(
    ("script", "first_read", "expected"),
    [
        ("torch.backends.cudnn.benchmark = True\nbench()\nbench()", [3], False),
        ("bench()\ntorch.backends.cuda.matmul.allow_tf32 = True\nbench()", [2], True),
        ("bench()\ntorch.set_num_threads(1)\nbench()", [2], True),
        ("for n in (1, 8):\n    torch.set_num_threads(n)\n    bench()", [4], False),
        ("def run(n):\n    torch.set_num_threads(n)\n    clock()\nrun(1)\nrun(8)", [5, 4], False),
        ("def quick():\n    torch.set_num_threads(8)\nbench()\nquick()\nbench()", [4], True),
        ("bench()\nwith torch.set_grad_enabled(False):\n    bench()", [2], False),
        ("def run(on):\n    if on:\n        torch.set_num_threads(8)\n    clock()\nrun(0)\nrun(1)", [6, 5], True),
        ("if __name__ == '__main__':\n    torch.set_num_threads(1)\n    bench()", [4], False),
        ("matmul = torch.backends.cuda.matmul\nbench()\nmatmul.allow_tf32 = True\nbench()", [3], True),
        ("bench()\ntorch._C._set_cublas_allow_tf32(True)\nbench()", [2], True),
        ("bench()\nmodel.size = 3\nbench()", [2], False),
    ],
)
def test_a_second_pass_is_unlike_the_first_only_if_a_setting_is_first_made_after_a_timing(script, first_read, expected):
    assert changes_a_setting_midway(HEAD + script, first_read) is expected
