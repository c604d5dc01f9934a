from fastml.reference.csr import examine as examine
from fastml.reference.csr import scaled_entries as scaled_entries
from fastml.reference.csr import sorted_rows as sorted_rows
