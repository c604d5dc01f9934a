from fastml.reference.chains import forward as forward
from fastml.reference.chains import forward_backward as forward_backward
from fastml.reference.chains import viterbi as viterbi
from fastml.reference.chains import walk as walk
