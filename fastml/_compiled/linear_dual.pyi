from fastml.reference.linear_dual import coast as coast
from fastml.reference.linear_dual import descend as descend
from fastml.reference.linear_dual import descend_classes as descend_classes
from fastml.reference.linear_dual import smooth_classes as smooth_classes
