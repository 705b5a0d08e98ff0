"""Every tuned constant of the core. `benchmarks/heuristics.py` measures what each group earns."""

# The block update (block.py)
RHO = 0.18
"""The penalty, for a Gram matrix with a unit diagonal."""
RELAXATIONS = (2.0, 2.0, 1.27)
"""One for each inner iteration. At 2 the fastest mode is not damped, so the last is lower."""
LONG_FACTOR = 8
"""A factor this many times longer than the other is most of the work, and skips the first."""

# Extrapolation (adm.py), with the symbols of Ang and Gillis
FIRST_BETA = 0.35
LEAST_BETA = 0.05
BETA_GROWTH = 1.035  # γ
CEILING_GROWTH = 1.02  # γ̄
BETA_CUT = 1.44  # η
WARM_START_REACH = 2.0
"""A block's warm start is extrapolated this many times further than the other factor."""
LEAST_DECAY = 0.6
"""A multiplier keeps at least this share of itself from one iteration to the next."""

# The penalties of adm-classic, as shares of the Gram matrix's mean diagonal (adm_classic.py)
CLASSIC_FIRST_RHO = 0.6
CLASSIC_LAST_RHO = 0.1
CLASSIC_HALVINGS = 6
"""The share halves this many times in k iterations."""

# The sketch (svd.py, stages.py)
OVERSAMPLING = 12
"""Columns beyond the triplets wanted: the last few of a randomized SVD are rough."""
EXACT_SVD_SIDE = 100
EXACT_SVD_WIDTHS = 1.3
"""The exact SVD is as cheap when the shorter side is at most that long, or this many widths."""
SKETCH_WIDTH_PER_RANK = 1.75
SKETCH_EXTRA_WIDTH = 16
SKETCH_COST_SHARE = 0.55
"""The solver uses a sketch whose products cost less than this share of M's."""
SKETCH_DRIFT = 0.0025
"""A sketch whose first estimate is off by this share (0.02 dB) may later be off by 0.1 dB."""
ESTIMATE_DRIFT = 0.012
"""The share by which an estimated error may be off: 0.1 dB."""
FINISHING_STEPS = 2
"""The fewest iterations on M itself, after those on its sketch."""

# Stopping (stopping.py)
WINDOW = 9
WINDOW_SHARE = 0.2
"""Progress is judged over that many iterates, or this share of the run if that is more."""
FEASIBLE = 0.12
STATIONARY = 0.5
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
SHARED_PEDESTAL = 0.9
"""A component that is this share of a multiple of the largest one is separated from it."""

# The search (search.py)
EXCHANGE_WAIT = 3
"""Iterations between attempts. The wait doubles whenever there is nothing to exchange."""
LOCAL_SHARE = 0.1
LOCAL_OVERLAP = 5
"""Components are local if each covers under that share of the rows, and a row has fewer of them."""
HIGH_RANK_SHARE = 0.25
EXCHANGE_MARGIN = 0.8
"""A candidate must gain this share of the loss. It is under 1, as the others adapt afterwards."""
MARGIN_GROWTH = 1.15
"""The factor on the margin after an exchange that did not pay."""
ROOM = 0.15
"""A run within this many dB of the SVD has nothing to search for."""
RUGGED_GAIN = 0.07
"""Random exchanges are tried only if a candidate gains this share of the squared error."""
RANDOM_TRIALS = 5
TRIAL_STEPS = 50
"""A trial that is still behind after this many iterations is given up."""
SEARCH_STEPS = 300
"""No trial begins after this many iterations."""

# Starts (starts.py)
LRC_STEPS = 20
LRC_LEAST_GAIN = 0.05
SPA_NEGLIGIBLE = 1e-5
"""A row with less than this share of the largest row's energy left is no pivot."""

# Losses (loss.py)
REMEASURE = 0.014
"""The error on known entries is measured again when the fit's has moved by this share: 0.12 dB."""
STRONGEST_L1 = 0.8
"""The L1 weight at sparsity 1, in typical entries of W. Much more would empty whole components."""

# Precision (matrix.py, stages.py, dense.py)
CANCELLATION = 400
PRECISE = 25 * CANCELLATION
"""Squared errors above these multiples of eps are good to 0.01 dB, and to 0.1%, from products."""
FLOAT32_ERROR = 2e-4
FINE_DETAIL = 0.05
"""float32 is too coarse for an error below that, if most values differ by under this share."""
