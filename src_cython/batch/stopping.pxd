cpdef double cost_noise(double first_loss, double cost, bint quadratic) noexcept nogil
cpdef bint is_small(double decrement, double cost, double tolerance, double noise) noexcept nogil
cpdef (bint, bint, bint) judge_step(double move, double decrement, double previous, double noise) noexcept nogil
cpdef double next_length(double length, double cost, double trial, double decrement, double noise) noexcept nogil
