"""The numbers that explanations decide by."""

import math

# Shares of a change.
SMALL = 0.03  # for a shift to get an entry of its own
WORTH_NAMING = 0.15  # for it to be named in a sentence
FAIR_PART = 0.25
LARGE = 0.3  # for an operator to stand apart from its line, or a line from the one that calls it
HALF = 0.5
MOST = 0.6
MOST_SHIFTS = 20

# For a time alone to name something, as a share of that time: beside other evidence, and where there is none.
MOVED, MOVED_ALONE = 0.25, 0.04
DEVICE_NOISE = 0.025  # an unchanged kernel's time on a GPU repeats to about 1%
BUSY, OVERFULL = 0.7, 1.3  # of a printed time, for the GPU's work to set its pace

# A recording is made again while its sides differ by other than the timed runs did, by this share of the change.
DISTURBED = 0.15
MOST_RECORDINGS = 4  # and one fewer of fresh processes, which cost more

SAME_DIVISOR = 1.05  # between the sampled and the traced run

MORE_OFTEN = 1.03  # counts are exact, but for their division by a rounded number
WHOLE_COUNT = 0.02
VARIED_SHAPES = 3  # of one line's operator, for a trace to have seen only some of them
IN_A_LOOP = 3  # times in a round
LIKE_TEXT, MOST_EDITS = (
    0.6,
    40,
)  # for a new line to be an edit of an old one, and the lines of a function that are tried
CALLS_SHOWN = 3  # of a chain of calls or imports, below the one that is named

MEMORY_MOVED, LEAST_MEMORY_MIB = math.log(1.1), 16  # for a peak to get an account without deciding anything
COLD_RUN_SLOWER = math.log(1.1)  # than every warm one, for a printed time to depend on the compiler
READS_CHECKED = 200  # of the clock, after each of which the probe asks whether the GPU is still working
SAME_SIZE = 0.25  # of a change, in logs: how far another may lie from it and still have the same cause
# A busy machine can make a whole recording twice as slow, which leaves a remainder as large as the change itself.
# It does not make one entry this many times as large.
SLOW_RECORDING, BEYOND_NOISE = 1.5, 4
