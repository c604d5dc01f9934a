from fastml.reference.backprop import forward as forward
from fastml.reference.backprop import loss_gradient as loss_gradient
from fastml.reference.backprop import train as train
