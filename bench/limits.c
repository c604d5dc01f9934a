// The processor's float32 multiply-add rate, from registers alone, on every core. limits.py builds and loads it.
#include <omp.h>

#if defined(__AVX512F__)
typedef float Vector __attribute__((vector_size(64)));
#elif defined(__AVX__)
typedef float Vector __attribute__((vector_size(32)));
#else
typedef float Vector __attribute__((vector_size(16)));
#endif

// A burst takes some 50 microseconds, so that even on a shared machine a few have every core to themselves.
enum { CHAINS = 12, STEPS = 30000, BURSTS = 20000 };

Vector result;  // seen from outside, so that the work cannot be dropped

// Of the quickest burst. The clock is read between barriers, since waking the threads is no part of the limit.
double operations_per_second(float factor) {
    double least = 1, start = omp_get_wtime();
#pragma omp parallel
    {
        Vector sums[CHAINS], sum = {0};
        for (int i = 0; i < CHAINS; i++)  // were the lanes or chains equal, the compiler would compute only one
            for (unsigned lane = 0; lane < sizeof(Vector) / sizeof(float); lane++)
                sums[i][lane] = factor * (i + lane * CHAINS);
        for (int burst = 0; burst < BURSTS; burst++) {
            for (int step = 0; step < STEPS; step++)
                for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
#pragma omp barrier
#pragma omp single
            {
                double now = omp_get_wtime();
                if (now - start < least) least = now - start;
                start = now;
            }
        }
        for (int i = 0; i < CHAINS; i++) sum += sums[i];
#pragma omp critical
        result += sum;
    }
    return 2.0 * STEPS * CHAINS * sizeof(Vector) / sizeof(float) * omp_get_max_threads() / least;
}
