from fastml.reference.local import local_fits as local_fits
