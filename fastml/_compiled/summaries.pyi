from fastml.reference.summaries import describe as describe
from fastml.reference.summaries import describe_sparse as describe_sparse
