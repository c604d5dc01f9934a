from fastml.reference.chains import forward as forward
from fastml.reference.chains import forward_backward as forward_backward
