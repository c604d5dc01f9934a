from fastml.reference.dictionary import encode_bytes as encode_bytes
from fastml.reference.dictionary import encode_objects as encode_objects
from fastml.reference.dictionary import encode_string_views as encode_string_views
from fastml.reference.dictionary import renumber as renumber
