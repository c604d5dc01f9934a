from fastml.reference.state_paths import viterbi as viterbi
from fastml.reference.state_paths import walk as walk
