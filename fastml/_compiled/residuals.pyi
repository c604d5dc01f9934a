from fastml.reference.residuals import residual_gradient as residual_gradient
