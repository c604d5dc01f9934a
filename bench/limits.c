// The processor's float32 multiply-add rate, from registers alone, on every core. limits.py builds and loads it.
#include <omp.h>

#if defined(__AVX512F__)
typedef float Vector __attribute__((vector_size(64)));
#elif defined(__AVX__)
typedef float Vector __attribute__((vector_size(32)));
#else
typedef float Vector __attribute__((vector_size(16)));
#endif

enum { CHAINS = 12, STEPS = 4000000 };

Vector result;  // seen from outside, so that the work cannot be dropped

double operations_per_second(float factor) {
    double start = omp_get_wtime();
#pragma omp parallel
    {
        Vector sums[CHAINS], sum = {0};
        for (int i = 0; i < CHAINS; i++)  // were the lanes or chains equal, the compiler would compute only one
            for (unsigned lane = 0; lane < sizeof(Vector) / sizeof(float); lane++)
                sums[i][lane] = factor * (i + lane * CHAINS);
        for (long step = 0; step < STEPS; step++)
            for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
        for (int i = 0; i < CHAINS; i++) sum += sums[i];
#pragma omp critical
        result += sum;
    }
    return 2.0 * STEPS * CHAINS * sizeof(Vector) / sizeof(float) * omp_get_max_threads() / (omp_get_wtime() - start);
}
