"""The tuner's constants, in the order of its stages. docs/method.md describes the stages."""

from randommachines._svm.problems import MAX_HUBER_DELTA

# Splits. A member leaves out one of this many folds.
N_FOLDS = 5
# Out-of-bag predictions take their random effects from this many folds.
N_EFFECT_FOLDS = 10
# A sample of up to this many rows is a single leaf. A larger one gets a Nystroem model, and
# leaves that shrink to the minimum so that the total work at first stays constant.
MAX_LEAF_ROWS = 2048
MIN_LEAF_ROWS = 800

# Feature transforms, and the rows to which they are fitted.
MAX_TRANSFORM_ROWS = 20_000
MIN_SKEWNESS = 1.0
N_QUANTILE_KNOTS = 65
# A feature stands for time if its correlation with the time blocks exceeds this.
MIN_TIME_CORRELATION = 0.9

# Automatic relevance determination. A block costs the cube of its rows.
ARD_MAX_ROWS = {"manhattan": 4096, "euclidean": 1024}
ARD_BLOCK_ROWS = 384
ARD_SMALL_TABLE_BLOCK_ROWS = 512
ARD_MAX_EVALUATIONS = {"manhattan": 20, "euclidean": 12}
# The optimizer stops at a gain of this many nats.
ARD_TOLERANCE = 0.5
# The prior sd of a log scale, in regression and in classification. The Manhattan kernel selects
# features, and the others stack better with it if their scales stay closer together.
ARD_PRIOR_SD = {"manhattan": (1.0, 0.7), "euclidean": (0.3, 0.2)}
# The initial log noise and log gamma, and their bounds; and the bounds of a log scale.
ARD_START = {"manhattan": (-2.5, -0.5), "euclidean": (-2.5, 0.0)}
ARD_BOUNDS = [(-7, 4), (-4, 3)]
ARD_SCALE_BOUNDS = (None, 4)
# Within leaves. Residuals vary at a finer scale, and from a coarse start would pass for noise.
LOCAL_ARD_START = 1.5
LOCAL_ARD_BLOCK_ROWS = 200
LOCAL_ARD_FRACTION = 0.15
LOCAL_ARD_ROWS = (2000, 8000)
# With a lower log Bayes factor against pure noise, the scales are not refined further.
LOCAL_ARD_MIN_EVIDENCE = 3.0

# The Nystroem model has LANDMARK_FACTOR * sqrt(rows / noise sd) landmarks, within these bounds.
LANDMARK_FACTOR = 4
MIN_LANDMARKS = 700
MAX_LANDMARKS = 1300
# Beside the Manhattan kernel, the smooth one gets this fraction of its landmarks and of its cost.
SMOOTH_KERNEL_FRACTION = 0.25
# Landmarks miss the Manhattan kernel's peak, so it is this much wider than ARD found.
MANHATTAN_WIDENING = 2
# A small pilot model's squared residuals, plus this fraction of their mean, weight the landmarks.
UNIFORM_LANDMARK_WEIGHT = 0.1
PILOT_LANDMARKS = 256
MAX_PILOT_ROWS = 20_000
NYSTROEM_MAX_TEST_ROWS = 5000
NYSTROEM_MAX_PASSES = 10
# The relative gain in held-out loss that another pass, or another cost, must bring.
NYSTROEM_MIN_PASS_GAIN = 5e-4
NYSTROEM_MIN_COST_GAIN = 1e-3
NYSTROEM_COST_FACTORS = [4.0**exponent for exponent in range(-4, 5)]
# The rows that estimate a component's variance, and the scale of the residuals.
NYSTROEM_VARIANCE_ROWS = 512
NYSTROEM_RESIDUAL_ROWS = 1000

# The search's folds. A single leaf has one fold fewer from this many rows, and is scored on only
# enough folds to hold so many groups, and so many outside the commonest class.
MIN_ROWS_FOR_FEWER_FOLDS = 600
SEARCH_GROUPS = 1000
SEARCH_EVENTS = 100
# Otherwise it scores at most so many rows, such a fraction of them, folds, and leaves.
SEARCH_MAX_ROWS = 3000
SEARCH_MAX_FRACTION = 0.2
SEARCH_MAX_FOLDS = 3
SEARCH_MAX_LEAVES = 24

# The coordinate search. A step must gain this fraction of the loss; less on more than these rows.
MIN_GAIN = 0.01
MIN_GAIN_ROWS = 1000
MAX_CANDIDATES = 12
# A candidate is dropped if a fold takes more work than this for each entry of its padded matrix.
MAX_WORK_PER_ENTRY = 30
WORK_PADDING_ROWS = 200
GRID_STEP = 3.0
COST_EXPONENTS = range(-4, 5)
INITIAL_COST_BOUNDS = (0.03, 20.0)
# The rows that estimate the mean squared distance between points.
DISTANCE_ROWS = 2048
# Each of these has its values, and the index at which the search starts.
HUBER_DELTA_AXIS = ([0.01, 0.03, 0.1, 0.3, 1.0, MAX_HUBER_DELTA], 4)
OFFSET_SCALE_AXIS = ([1.0, 0.7, 0.4, 0.1], 1)
EPSILON_AXIS = ([0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5], 3)
# Below this noise-to-signal ratio, epsilon starts one step lower.
LOW_NOISE = 0.05
# Local SVMs must lower the offset's held-out loss by this fraction, within so many candidates.
MIN_LOCAL_GAIN = 0.002
MIN_LOCAL_CANDIDATES = 2

# Stacking. Its ridge is worth this many rows, so that noise does not choose among similar kernels.
STACKING_RIDGE_ROWS = 5
# Calibration uses as many rows as give this many decision values, within these bounds.
CALIBRATION_ENTRIES = 1 << 23
CALIBRATION_ROWS = (500, 20_000)
# Candidate multiples of the local SVMs: the search tried one tree, and members average several.
LOCAL_MULTIPLES = (0.5, 0.75, 1.0, 1.25)
# A member whose kernel has no weight without some fold can still predict a row that no other can.
MIN_RELATIVE_WEIGHT = 1e-9
