"""The numbers that comparisons decide by, apart from the statistical test's own. Sizes of change are in logs."""

import math

# Another tuning of the same code has been seen to move a whole model by 5%. A change four times that is no luck.
TUNING_LUCK = math.log(1.2)
# Two single cold runs differ by less than this on all but the noisiest machines.
COMPILE_ALARM = math.log(1.5)
# A change of the whole process's time is told if it exceeds the printed change by this much, and by this many seconds.
PROCESS_ALARM, PROCESS_ALARM_S = math.log(1.25), 0.1
# The main series pauses here when another metric may settle the job, and that metric's series ends soon after.
FEW_PAIRS, MOST_PAIRS_ASIDE = 6, 8
FAR_STEADIER = 3  # times less noise on one side than on the other
LARGE_HUNCH, LEVEL = math.log(1.5), 0.25  # two runs are level if they differ by less than this share of such a step
MOST_REPEATS_IN_A_ROW = 2  # of a disturbed pair
BUSY_LOAD = 1.5  # runnable processes for each core, ours included
# A real timing with this many significant digits does not come out the same in every run.
DIGITS_THAT_VARY = 4
THOUSANDFOLD = math.log(200)  # give or take a real change: what a dot between thousands makes of `950` and `1.045`

HOST_BOUND = 0.5  # a benchmark whose GPU works for less than this share of the printed time mostly times the host
DEVICE_BOUND = 0.1  # how far the GPU's work may lie from a printed time that it fills
NEARLY_BOUND = 0.25  # the same, on the other side of the comparison
SHOULD_SHOW = 0.1  # extra work on the GPU of this share of the printed time is twice what `no_change` allows
# For the GPU's work to count as having risen: with other kernels, and with the same ones, whose inputs may be random.
RISEN, RISEN_UNCHANGED = 1.05, 1.5


# Shortcuts.
WORTH_FORKING_S = 0.5  # of start-up
# By the number of pairs that share their parents: the least change that is expected, and the least that then counts.
# The smaller of those is over four times what the forks of two identical processes differ by, page faults aside.
SHARED_PARENTS = {4: (math.log(1.5), math.log(1.25)), 2: (math.log(1.15), math.log(1.1))}
MORE_SYSTEM_TIME, LEAST_SYSTEM_S = 1.3, 0.02  # a factor and seconds, for one side to have clearly more system time
MOST_PASSES = 7
# Of its CPU time: a script whose other threads used less while it was timing runs on one thread. CUDA has helpers.
ONE_THREAD, ONE_THREAD_ON_A_GPU = 0.005, 0.15
CLOCKS_APART_S = 0.0002  # the process's CPU time and its thread's are read one after the other
# A turn starts with the processor's caches cold, so turns are as long as they can be while there are still enough.
TURNS_A_RUN, SHORTEST_TURN_S, LONGEST_TURN_S = 50, 0.004, 0.02
ASK_TIMERS_FOR_S = 0.5  # in all, which gives about as many turns
LEAST_TIMED_S = 0.005  # one turn
LEAST_READ_GAP_S = 10e-6  # between two clock reads; a stopped clock costs about 0.5 µs a read
LEAST_CPU_SHARE = 0.3  # of the timed region; turns end by CPU time, so they do not divide a wait
# How far fresh runs may lie from a shortcut's: their change by a share of its change, and their values by a factor.
SAME_CHANGE_SHARE, SAME_VALUE = 0.4, math.log(1.35)
CLEAR_CHANGE = math.log(1.25)  # one fresh pair can bear this out
LARGE_GAP = math.log(1.3)  # two pairs that agree on this much start a search, whose confirmation carries the proof
RUNS_FOR_A_SEARCH = 60  # with less time left than this many take, the ends are settled first
MOST_CHECKS = 6  # fresh pairs
DISAGREEMENT_LEVEL = 0.005  # at each of them, so that noise seldom costs a job its turns
CUDA_CONTEXT_BYTES = 2**30
