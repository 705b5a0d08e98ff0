"""Every tuned constant of the core. `benchmarks/heuristics.py` measures what they earn."""

# The block update (block.py, adm.py)
FIRST_RHO = 0.4
RHO = 0.16
RHO_DECAY = 0.71
"""The penalty, for a Gram matrix with a unit diagonal. Its excess over RHO decays by this."""
INNER_ITERATIONS = 2
HIGH_RANKS = (150, 400)
HIGH_RANK_SHARES = (0.3, 0.55, 0.7, 0.85)
"""One more for each of those ranks, or of these shares of the shorter side, that is exceeded."""

# Extrapolation (adm.py), with the symbols of Ang and Gillis
FIRST_BETA = 0.39
LEAST_BETA = 0.05
LARGEST_BETA = 0.7
"""Near 1, the warm starts would swing from side to side."""
BETA_GROWTH = 1.042  # γ
CEILING_GROWTH = 1.03  # γ̄
BETA_CUT = 1.38  # η
TURN = 0.41  # c
WARM_START_REACH = 1.72
"""A block's warm start is extrapolated this many times further than the other factor."""
LARGEST_EXCESS = 4
"""A warm start's component is cut to this many times its length in the other factor."""
LEAST_DECAY = 0.58
"""A multiplier keeps at least this share of itself from one iteration to the next."""

# The penalties of adm-classic, as shares of the Gram matrix's mean diagonal (adm_classic.py)
CLASSIC_FIRST_RHO = 0.6
CLASSIC_LAST_RHO = 0.1
CLASSIC_HALVINGS = 6
"""The share halves this many times in k iterations."""
CLASSIC_PEDESTAL = 5
"""The largest entry of the diagonal counts for at most this many times the sum of the others."""

# The sketch (svd.py, problem.py, stages.py)
OVERSAMPLING = 12
"""Columns beyond the triplets wanted: the last few of a randomized SVD are rough."""
EXACT_SVD_SIDE = 100
EXACT_SVD_WIDTHS = 1.3
"""The exact SVD is as cheap when the shorter side is at most that long, or this many widths."""
SKETCH_WIDTH_PER_RANK = 1.5
SKETCH_EXTRA_WIDTH = 16
SKETCH_COST_SHARE = 0.55
SKETCH_OVERHEAD = 300_000
"""A sketch is used if its products cost that share of M's, less this many multiplications."""
SKETCH_DRIFT = 0.0036
"""A sketch whose first estimate is off by this share (0.03 dB) may later be off by 0.1 dB."""
ESTIMATE_DRIFT = 0.012
"""The share by which an estimated error may be off: 0.1 dB."""

# The coarse level (level.py)
RUNS_PER_RANK = 8
FEWEST_RUNS = 160
"""A level's sides are at least this long. On shorter ones, M's steps would have much to mend."""
CURVE_RUNS_PER_RANK = 4
"""Enough for singular values alone."""
LONGEST_RUN = 12
"""With longer ones a level would cost next to nothing already."""
SMOOTHNESS_SAMPLE = 16
KEPT_VARIANCE = 0.75
"""Averaging must keep this share of the variance of that many rows, or columns."""
LEVEL_MEMORY = 8
"""A level has at most this many times the entries of the factors, plus a slight amount."""
SLIGHT_SHARE = 0.02
SLIGHT_ENTRIES = 500_000
"""That is the larger of this share of M's entries, and this many."""
LEVEL_PRECISION = 800
"""A level's squared error must be this many times eps, or rounding would blur it."""
HIDDEN_PRODUCTS = 5
HIDDEN_SHARE = 0.45
HARMLESS_SHARE = 0.003
"""A hidden pattern may have that share of the weakest component, plus this share of the error."""
BLOCK_CUT = 0.7
LEAST_RETRY = 3
"""After a refusal, runs are at most that share as long, and blocks have this many entries."""

# The stages (stages.py)
CHEAP_WINDOW = 6
WINDOW_SHARE = 0.2
"""A cheap stage's window is that long, or this share of its iterations, up to WINDOW."""
LEVEL_TOL = 0.5
SKETCH_TOL = 1.25
"""A cheap stage runs to this many `tol`: the cheaper its steps, the further."""
FINISHING_STEPS = 2
"""The iterations that a cheap stage leaves for M itself."""
FINISHING_GAIN = 3.0
"""If the steps on M gain more dB than this, they are a run of their own, not a finish."""
GAIN_AFTER_LEVEL = 15
GAIN_AFTER_SKETCH = 1
LAST_GAIN = 0.35
"""In `tol`: a run is finished if its first step on M gains less than that, or later ones this."""

# Stopping (stopping.py)
WINDOW = 9
"""The error must be level over this many iterates, unless steps on M will follow."""
LONG_DESCENT = 100
"""After this many iterations, the last quarter of them must gain less than `tol` as well."""
SMOOTH_RANK = 150
MOST_QUARTER_GAIN = 3
"""Above that rank a descent has no plateaus to hide on, and may gain up to this many `tol`."""
FEASIBLE = 0.12
STATIONARY = 0.03
"""The largest primal and dual residuals of a converged run, as shares of its error."""
PATIENCE = 100
"""A run has stalled when this many iterations bring no gain."""
EXACT = 16
"""A fit is exact when its error is at most this many times the float type's eps."""
ROUNDING = 256
"""Below this many, rounding may keep a solver from doing better."""
LEAST_GAIN = 1e-3
"""An error that has fallen by less than this share is no better: it is the precision of errors."""

# Exchanges (exchange.py)
CANDIDATES = 12
CANDIDATES_PER_RANK = 0.25
SAME_OBJECT = 0.5
"""Two candidates with a larger cosine than this show the same thing."""
ADAPTATION = 0.9
"""The share of a candidate's overlap with the present components that they will give way to."""
GRAM_RIDGE = 1e-3
CANDIDATE_LUCK = 0.6
"""The σ of the log-normal factor on each gain, in a random exchange."""

# The search (search.py)
EXCHANGE_WAIT = 3
"""Iterations between attempts. The wait grows by 1 after an exchange, and else doubles."""
LOCAL_SHARE = 0.1
LOCAL_OVERLAP = 5
"""Components are local if each covers under that share of the rows, and a row has fewer of them."""
EXCHANGE_MARGIN = 0.8
"""While exchanges pay, a candidate need only gain this share of the loss: the others adapt."""
NOTICEABLE = 0.025
"""An exchange that changes the error by fewer dB has neither paid nor cost."""
ROOM = 0.15
"""A run within this many dB of the SVD has nothing to search for."""
AMPLE_ROOM = 1.5
RUGGED = 0.03
RUGGED_LOCAL = 0.06
"""Random exchanges need a candidate that gains that share of the squared error, or more in
proportion where the room is less than ample. Local components seldom gain by them."""
RANDOM_TRIALS = 5
TRIAL_STEPS = 50
"""A trial that is still behind after this many iterations is given up."""
SEARCH_STEPS = 300
"""No trial begins after this many iterations."""

# Starts (starts.py, pairs.py)
LRC_STEPS = 20
LRC_LEAST_GAIN = 0.05
SPA_NEGLIGIBLE = 1e-5
"""A row with less than this share of the largest row's energy left is no pivot."""
PEDESTAL_GAIN = 0.3
"""A start with less than this share of a rank-1 fit's error has dealt with any pedestal."""

# Losses (loss.py, method.py)
REMEASURE = 0.011
"""The error on known entries is measured again when the fit's has moved by this share: 0.1 dB."""
STRONGEST_L1 = 0.8
"""The L1 weight at sparsity 1, in typical entries of W. Much more would empty whole components."""

# Precision (matrix.py, problem.py, data.py)
CANCELLATION = 400
PRECISE = 25 * CANCELLATION
"""Squared errors above these multiples of eps are good to 0.01 dB, and to 0.1%, from products."""
FLOAT32_ERROR = 2e-4
FINE_DETAIL = 0.05
"""float32 is too coarse for an error below that, if most values differ by under this share."""

# Telling signed data from noise below zero: the rows and columns that are sampled, the rounds that
# fill their holes, and the shares of energy below zero that still pass for noise.
SIGN_SAMPLE = (8192, 256)
SIGN_COMPLETIONS = 10
SIGNED_SHARE_OF_NOISE = 0.25
SIGNED_SHARE_OF_SIGNAL = 0.1
