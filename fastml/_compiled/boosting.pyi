from fastml.reference.boosting import boost as boost
from fastml.reference.boosting import total_loss as total_loss
