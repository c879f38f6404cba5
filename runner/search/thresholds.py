"""The numbers that a search decides by. Sizes of change are in logs."""

import math

SURE = 0.9  # the probability at which a commit is worth the runs that confirm it
SURE_BY_MARKS = 0.9999  # a mark is exact, so that search goes on until one commit is left
MARK_LOG_ODDS = 40
SURE_LOG_ODDS = math.log(100)  # at which a few runs of one build are taken to be like one of the ends
MOST_REFUTED = 4  # commits that looked guilty and were not, before the search gives up
DRIFT_SPLITS = 3  # a slowdown that is still spread out after three halvings has no one culprit
LEAST_REMAINDER = math.log(1.04)  # twice the smallest change that a comparison reports
GOOD_SHARE = 0.15  # of a slowdown, for a further culprit to be worth its runs
LONG_ENOUGH_FOR_MARKS = 4  # commits; a shorter range is timed at once
NOISY_GAP = 3  # times the noise: below this, single runs say little
CLEAR_GAP = 8  # times the noise: a single run then tells which end a build is like

# A machine's bad moments make runs slower far more often than faster, so a fast run is the stronger evidence.
WILD_SLOW, WILD_FAST = 0.03, 0.002
WILD_SPAN = math.log(3)
LEAST_NOISE = 0.005
LIKE_AN_END = 0.22  # of the gap between the ends; a build further from both is like neither

UNHINTED = 0.15  # of the probability is spread evenly, so that a wrong hint costs under three more steps
UNUSED_FILES = 0.02  # the weight of a commit that edits no file that the repro used; the file may have moved since
NEVER_BUILT = 1e-4  # the weight of a commit that edits only native code which is not built
MOST_COMMITS_TO_READ = 1500  # beyond this, hints come from file names alone

MOST_FILES = 200  # of a culprit, whose hunks are read
MOST_UNDO_TRIES = 10  # among files, and as many again among hunks

RECOVERY_SAMPLES = 5  # later commits that are tried blindly; each costs a build and a run or two
LOOKED_SLOW = 0.02  # the weight, as a place for a drop, of a commit before one that still looked slow
MOST_DROPS_REFUTED = 2  # a drop that is not placed exactly still counts
LEAST_DROP = 0.15  # of the slowdown: a whole fix wins less than was lost where a later slowdown adds to the time
LEAST_LEFT = 0.3  # of the difference between the ends: a commit that explains less is not worth naming


LEAST_COUNT_GAP = math.log(1.01)  # between the ends, for a count to be tried as a mark
COUNT_JITTER = 0.001  # added to the difference between two counts of one build, which may be 0 by chance
WEAK_HINT = 0.5  # where one commit is likelier than this, timing it is quicker than counting
LONG_ENOUGH_FOR_COUNTS = 8  # commits; counting starts with three runs of the ends
