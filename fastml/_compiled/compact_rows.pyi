from fastml.reference.compact_rows import can_round as can_round
from fastml.reference.compact_rows import compact as compact
