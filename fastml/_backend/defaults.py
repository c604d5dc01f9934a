"""What ``kernels`` offers outside a ``config`` block: the compiled modules, typed by their stubs."""

from fastml._compiled import affine as affine
from fastml._compiled import answers as answers
from fastml._compiled import assignment as assignment
from fastml._compiled import backprop as backprop
from fastml._compiled import batch as batch
from fastml._compiled import binning as binning
from fastml._compiled import centers as centers
from fastml._compiled import chains as chains
from fastml._compiled import column_maps as column_maps
from fastml._compiled import columns as columns
from fastml._compiled import densities as densities
from fastml._compiled import descent as descent
from fastml._compiled import dictionary as dictionary
from fastml._compiled import exact as exact
from fastml._compiled import frames as frames
from fastml._compiled import glm as glm
from fastml._compiled import graphs as graphs
from fastml._compiled import information as information
from fastml._compiled import itemsets as itemsets
from fastml._compiled import lapack as lapack
from fastml._compiled import linear_dual as linear_dual
from fastml._compiled import local as local
from fastml._compiled import medians as medians
from fastml._compiled import mixtures as mixtures
from fastml._compiled import moments as moments
from fastml._compiled import nonnegative as nonnegative
from fastml._compiled import online as online
from fastml._compiled import pairwise as pairwise
from fastml._compiled import polynomial as polynomial
from fastml._compiled import projections as projections
from fastml._compiled import ratings as ratings
from fastml._compiled import residuals as residuals
from fastml._compiled import row_sets as row_sets
from fastml._compiled import seeding as seeding
from fastml._compiled import silhouettes as silhouettes
from fastml._compiled import smo as smo
from fastml._compiled import stopping as stopping
from fastml._compiled import stumps as stumps
from fastml._compiled import subtrees as subtrees
from fastml._compiled import topk as topk
from fastml._compiled import traversal as traversal
from fastml._compiled import tree_layout as tree_layout

backend = "compiled"
