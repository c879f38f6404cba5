from runner.causes.host import grown_functions
from runner.kernels.capture import Capture, Function


def profile(**functions):
    return Capture(
        functions=tuple(
            Function(file=f"{name}.py", name=name, line=1, calls=calls, own_s=seconds, total_s=seconds)
            for name, (calls, seconds) in functions.items()
        )
    )


def test_a_new_call_that_costs_what_was_lost_outranks_a_slow_first_call():
    fast = profile(launch=(1000, 0.01), allocate=(1000, 0.3))
    slow = profile(launch=(1000, 0.01), allocate=(1000, 0.9), dispatch=(1000, 0.03))
    assert [growth.name for growth in grown_functions(fast, slow, (), printed_s=30e-6)] == ["dispatch"]


def test_a_new_call_too_cheap_to_account_for_the_loss_is_not_named():
    fast = profile(launch=(1000, 0.01), allocate=(1000, 0.3))
    slow = profile(launch=(1000, 0.01), allocate=(1000, 0.9), dispatch=(1000, 0.03))
    assert [growth.name for growth in grown_functions(fast, slow, (), printed_s=600e-6)] == ["allocate"]


def test_a_renamed_function_is_not_taken_for_a_new_call():
    def side(wrapper, allocate_s):
        renamed = Function(file="lib.py", name=wrapper, line=1, calls=1000, own_s=0.05, total_s=0.05)
        return Capture(functions=(renamed, *profile(allocate=(1000, allocate_s)).functions))

    grown = grown_functions(side("launch", 0.03), side("start", 0.06), (), printed_s=30e-6)
    assert [growth.name for growth in grown] == ["allocate"]


def test_a_function_that_is_moved_and_renamed_at_once_is_not_blamed():
    fast, slow = profile(load=(40, 0.2), save=(40, 0.2)), profile(fetch=(40, 0.2), save=(40, 0.32))
    assert [growth.name for growth in grown_functions(fast, slow, (), printed_s=3e-3)] == ["save"]


def test_generated_code_is_host_time_only_on_a_gpu_since_a_cpus_kernels_run_inside_it():
    def side(seconds, peak_device_bytes):
        file = f"/data/live/cache/ab/c{'x' * 51}.py"
        call = Function(file=file, name="Runner.call", line=120, calls=1000, own_s=seconds, total_s=seconds)
        return Capture(functions=(call,), peak_device_bytes=peak_device_bytes)

    assert grown_functions(side(0.5, None), side(0.9, None), ()) == []
    assert [growth.where for growth in grown_functions(side(0.5, 1), side(0.9, 1), ())] == ["generated code:120"]


def test_waiting_for_other_processes_is_not_named_as_the_cause():
    def capture(seconds):
        wait = {"file": "/usr/lib/python3.11/threading.py", "name": "Condition.wait", "line": 1, "calls": 2}
        return Capture(functions=[wait | {"own_s": seconds, "total_s": seconds}])

    assert grown_functions(capture(1), capture(9), ()) == []
