from fastml.reference.compact_rows import compact as compact
