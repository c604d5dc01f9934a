from fastml.reference.glm import hessian_product as hessian_product
from fastml.reference.glm import largest_move as largest_move
from fastml.reference.glm import loss_and_gradient as loss_and_gradient
