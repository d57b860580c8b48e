/* The whole solver a second time, for processors with AVX2. module.c chooses when it is called, so one
 * binary runs on any x86-64. */
#include "work.h"

#ifdef __x86_64__
#include <immintrin.h>
#define WITH_AVX2

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,bmi,popcnt"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,bmi,popcnt")
#endif

#include "stages.h"

void solve_all_with_avx2(Work *w, double epsilon, int solves, Transport *transports, double *potentials) {
    solve_all(w, epsilon, solves, transports, potentials);
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
