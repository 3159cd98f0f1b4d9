"""Every threshold by which a log, a candidate or a canary is judged."""

M = 10.0  # the bound on an importance weight
LEVEL = 0.95  # of intervals

# What any estimate needs, in `evaluate` and in `train` alike.
FEWEST_COHORTS = 20
FEWEST_EFFECTIVE = 100  # phrases
MEAN_WEIGHT_RANGE = (0.5, 1.5)
USUAL_WEIGHTING = "joint"
LARGEST_COHORT_SHARE = 0.04  # of a fit or an estimate

# The trust region of a fit.
# Nats per drawn word. A six-word phrase is then one of at least 11 equally likely ones, on average.
EXPLORATION_FLOOR = 0.4
# The share of a fit's phrases that must be within M of the log. The rest is a guess.
COVERAGE = 0.45
SMALLEST_EFFECTIVE_SHARE = 0.005

# A word or pair gains weight only if this many cohorts took it, and it still stands out when the
# cohorts that took it most count for no more than the next.
COHORTS_FOR_A_WORD = 8
COHORTS_WINSORISED = 5

# The gate.
FEWEST_BARS = 500
FOLDS = 3
STEPS = (0.25, 0.5, 1.0)  # shares of the way from the live policy to the fit
OVERRULING_LEVEL = 0.99  # for whole-bar weights against phrase weights; each step looks again
# Nats per 1,000 bars. New word weights that add less would hold a canary up for days: for typists
# it is about a tenth of a point of keystrokes.
LEAST_LIKELIHOOD_GAIN = 3.0

# Checks of the log.
FEWEST_IGNORED = 0.01  # the share of bars
IMPLAUSIBLE = 1e-4  # the chance of a cohort that ignored no bar
LARGEST_REPORTING_Z = 3.5
MOST_FOREIGN_WORDS = 0.5  # the share of logged words that the model lacks or finds very unlikely

# Canaries.
CANARY_SHARES = (1 / 8, 1 / 4, 1 / 2)
CANARY_ERROR_RATE = 0.01  # over all looks together
TOLERATED_LOSS = 0.02  # of the reward: a trainer's canary must be shown to lose less than this
FEWEST_COHORTS_PER_ARM = 10
FEWEST_BARS_PER_ARM = 300
GROWTH_BETWEEN_LOOKS = 1.15
LONGEST_CANARY_DAYS = 7

# The comparison with the baseline.
FEWEST_BASELINE_COHORTS = 5
