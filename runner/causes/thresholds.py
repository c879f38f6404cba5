"""The numbers that explanations decide by."""

import math

# Shares of a change.
WORTH_NAMING = 0.15  # for a kernel or a function to be named beside the first
FAIR_PART = 0.25  # for the kernels to be called its cause
HALF = 0.5
MOST = 0.6

DEVICE_NOISE = 0.025  # an unchanged kernel's time on a GPU repeats to about 1%
MOVED = {True: 0.05, False: 0.25}  # for a change of kernel time to be more than noise, on a GPU and on a CPU
HELD_UP = 2  # times the printed loss: an unchanged kernel that lost this on a CPU was held up by the machine
MOST_PROFILES_AGAIN = 3
ONE_CALL = (0.7, 3)  # a printed time between these multiples of a call's kernel time is the time of one call
PRINTED_LOST_MORE = 1.25  # times what the kernels lost, for the difference to count as unexplained

MORE_OFTEN = 1.15  # launches; above what a script's warm-up rounds can make of the counts
ONE_LOOP = 0.8  # of the time from the first launch of either of two kernels to the last, if they share a loop

MORE_CALLS = 1.5  # for a function to answer for what it calls
LEAST_GROWTH, LOOP_GROWTH = 0.03, 0.15  # of the profiled time, and of the time in a loop
IN_A_LOOP = 20  # calls
LIKE_COST = math.log(2)  # between a function that vanished and a new one that is taken for it
LEAST_PROFILE_S = 0.005  # a shorter profile is mostly chance
ENOUGH_TO_SCALE = 15  # unchanged functions, to tell the machine's speed from


COLD_RUN_SLOWER = math.log(1.1)  # than every warm one, for a printed time to depend on the compiler
READS_CHECKED = 200  # of the clock, after each of which the probe asks whether the GPU is still working


RECORDING_S = 10e-6  # at most, of the gap before each recorded operator
SAME_SIZE = 0.25  # of a change, in logs: how far another may lie from it and still have the same cause
