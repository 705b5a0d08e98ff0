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

# Losses (loss.py)
REMEASURE = 0.011
"""The error on known entries is measured again when the fit's has moved by this share: 0.1 dB."""

# Sparsity (sparsity.py)
STRONGEST_L1 = 3.0
"""λ at sparsity 1, in typical entries of W."""
LARGEST_TURN = 0.005
SPARE_PART = 0.5
SAME_COURSE = 0.99
LEAST_SIGNAL = 1e-4
LOST_SHARE = 0.7
LOST_MARGIN = 1.5
"""A source is lost if H misses that share of a singular vector's length, and the residual holds
this many times what the weakest part explains."""
MOST_RESTARTS = 6
REFITS = 20

# Weights and missing entries (losses/)
FEW_HOLES = 0.005
"""Up to this share of missing entries is imputed, with no pilot fit and no penalty."""
LEAST_KNOWN_ERROR = 0.01
"""If the holes make up all but this share of the squared error, the rest is measured."""
EQUAL_WEIGHTS = 1e-4
WEIGHTS_SAMPLE = 64
LIGHT_WEIGHT = 0.01
HEAVY_WEIGHT = 30
"""If a quarter of the scaled weights are under that, the scales count none for more than this many
times the 90th percentile."""
HEAVIEST_IN_GUESS = 100
WEIGHTS_RHO = 1.25
"""For weights with a mean of 1. Under 1 the iterates may swing."""
WARM_UP_STEPS = 8
START_TOL = 0.1
"""In dB, for a fit that is only a start or a trial."""
HELD_OUT_SHARE = 0.1
FEWEST_HELD_OUT = 10
MOST_HELD_OUT = 10_000
RIDGES = (0.25, 0.08, 0.027, 0.009, 0.0)
"""As shares of the error of the guess of rank 1."""
LARGEST_RIDGE = 3
AS_GOOD = 1.02
WELL_SAMPLED = 0.3
OVERFIT = 1.35
"""With fewer unknowns than that for each known entry, the pilot begins with no ridge. It needs one
if the held-out error is this many times the training error."""
PILOT_STEPS = 100
PILOT_WINDOW = 5
PILOT_WINDOW_PER_UNKNOWN = 20
PILOT_GAIN = 0.985
"""A pilot goes on while its held-out error falls to that share within the window. Few
samples lead over plateaus, so they get a longer one."""
CLUMPED = 0.3
"""Holes are clumped if being one is this correlated between neighbours."""
MOST_HOLE_COPIES = 4
STRONGEST_ANCHOR = 1.0
MOST_DOUBT = 0.7

# Outliers (losses/outliers.py), in units of σ
HUBER = 1.3
OUTLIER_SIGMAS = 3.5
SHOULDER_SIGMAS = 2.5
CLEAN_SHOULDER = 0.022
SHARP_BACKGROUND = 0.1
"""Noise has under that share of its entries between those two (if Gaussian, 1.2%), or a σ under
this share of the background's spread."""
BACKGROUND_DOUBLINGS = 3
LEVEL_SIGMA = 1.15
"""It is complete if σ came within this factor of its last value in the first that many ranks."""
EVEN_NOISE = 1.7
UNEXPLAINED_FOREGROUND = 0.3
UNEXPLAINED_BY_SPARES = 0.04
"""The least share of a foreground's energy that is left by a fit that sees it: without spare
components, and with them."""
SPIKE_SIGMAS = 6
SPIKE_CONTRAST = 6
COMMON_SPIKES = 0.02
HUBER_STEPS = 20
LOST_LINE = 0.85
RECURRING = 4
RECURRING_SHARE = 0.05
HIGHEST_BACKGROUND_RANK = 4
HUBER_GAIN = 0.9
MANY_SPIKES = 0.005
STEPS_PER_RANK = 4
SPIKE_STEPS = 6
NOISE_SAMPLE = 30_000
MEDIAN_COLUMNS = 256
LEAST_SIGMA = 1e-3
LEAST_BLIND_SIGMA = 8e-3
"""As shares of the bright entries. A fit that sees only exact matches could never mend itself."""

# Counts (losses/poisson.py)
POISSON_LIFT = 0.1
"""A start's entries are at least this share of their component's mean."""
POISSON_FLOOR = 0.05
"""This share of the overall mean is added to each line's, so that a dark line is not blown up."""
POISSON_LARGEST_BETA = 0.9
POISSON_WINDOW = 5
POISSON_TOL = 0.4
"""Multiplicative steps have converged when that many lie within this many `tol`."""
POISSON_FLOAT32_PEAK = 1e6
POISSON_ANCHOR = 0.5

# Choosing the rank (rank.py)
RANK_HELD_OUT = 50_000
RANK_LEAST_SHARE = 0.01
"""That many entries are held out, or this share if more: a small source must be among them."""
FIRST_RANK_WIDTH = 16
RANK_HEADROOM = 0.75
"""The SVD is doubled in width while the best rank is over this share of it."""
MOST_RANK_ROUNDS = 25
RANK_SETTLED = 0.99
RANK_PRICE = 0.2
RANK_TIE = 1.0005
FEW_LINES = 12
SHARP_GAP = 20
"""With that few columns, a singular value this many times the next settles the rank."""
RANK_EXACT = 1e-4
RANK_STEP = 1.4
RANK_GAIN = 0.999
"""Nonnegative ranks grow by that factor for as long as the error falls to this share."""
RANK_SHORTFALL = 1.1
"""They are tried for a picture, and if the first has this many times the SVD's error."""
WIDEST_PICTURE = 8
NOISE_OF_PICTURE = 0.95
NOISE_IN_CHECKERBOARD = 0.85
ADDED_NOISE = 0.3
"""A picture's noise is under that share of its held-out error. This share of it is added."""
RANK_OUTLIER_RANK = 8
"""Outliers are found at this rank, before one is chosen."""

# The subspace of a cube (unmixing.py, subspace.py)
MOST_PIXELS = 40_000
MOST_SATURATED = 0.05
BRIGHTEST = 1.2
ODD_SHARE = 0.02
FAR_MISFIT = 4
"""That share of the pixels is set aside. One comes back unless its squared misfit is this many
times the worst of the others'."""
ROUNDING_MISFIT = 1e-5
LEAST_NOISE = 1e-4
NOISE_DIRECTIONS = 4
PLAIN_NOISE = 1.5
"""Noise is plain if that many directions beyond the materials' are within this factor."""
NOISY_BAND = 4
"""A band counts for less if its noise is this many times the median band's."""

# The pixels and the number of materials (census.py)
DARK_SHARE = 0.1
"""A pixel is background if it is no brighter than this share of the dimmest material."""
EMPTY_FIELD = 0.9
ABOVE_THE_FIELD = 2
LEVEL_SPREADS = 1.08
STRONGEST_NOISE = 0.1
"""Directions are noise if their spreads are within that factor, and under this share of the top."""
CHECKED_PIXELS = 1000
POOR_FIT = 2
"""Fewer materials are tried if the squared misfit is this many times their least possible."""

# Materials (materials.py)
PURE_SHARE = 0.003
TYPICAL_SHARE = 0.035
"""A spectrum is the mean of that share of the pixels or, where materials vary, of this share."""
PURITY_ROUNDS = 6
PURITY_SIGMAS = 2.0
LIT_SIGMAS = 3
OUTSIDE_SIGMAS = 3
OUTSIDE_SHARE = 0.01
"""The cone is widened if this share of the pixels is that far outside it."""
LAYER_SIGMAS = 1.2
FACE_ROUNDS = 25
FACE_RIDGE = 30
FURTHEST_MOVE = 1.5
BRIGHTNESS_RANGE = 5

# A matrix in blocks (blockwise.py, in_blocks.py)
FACTOR_COPIES = 16
SKETCH_COPIES = 2
SURVEY_SAMPLE = 2_000_000
RANK_RUNS = 128
"""The rank is chosen on the means of this many runs of lines."""
BLOCK_SKETCH_RISK = 0.85
"""As for a level: the higher it is, the less the first step on M may gain and still be the last."""

# Weights on fixed parts (projection.py)
PROJECTION_GAP = 5e-4
"""The share by which a column's squared error may exceed the least."""
PROJECTION_ITERATIONS = 10
PROJECTION_ROUNDS = 30
PROJECTION_LEAST_RHO = 1e-6
PROJECTION_LEAST_RESIDUAL = 1e-10
PROJECTION_ROBUST_STEPS = 30
PROJECTION_SETTLED = 0.99
PROJECTION_POISSON_STEPS = 500
PROJECTION_TOL = 0.0005

# Precision (matrix.py, problem.py, data.py)
CANCELLATION = 400
PRECISE = 25 * CANCELLATION
"""Squared errors above these multiples of eps are good to 0.01 dB, and to 0.1%, from products."""
FLOAT32_ERROR = 2e-4
TYPICAL_SHARE_OF_PEAK = 0.5
FINE_DETAIL = 0.05
"""float32 is too coarse for an error below that, if most values differ by under this share."""

# Telling signed data from noise below zero: the rows and columns that are sampled, the rounds that
# fill their holes, and the shares of energy below zero that still pass for noise.
SIGN_SAMPLE = (8192, 256)
SIGN_COMPLETIONS = 10
SIGNED_SHARE_OF_NOISE = 0.25
SIGNED_SHARE_OF_SIGNAL = 0.1
