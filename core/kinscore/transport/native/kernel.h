/* The truncated Gibbs kernel: made from the candidates, and multiplied with vectors.
 *
 * Exponents are formed in float64 from the caller's cosines, and only then rounded. Sums are in float64.
 */
#pragma once

#include "candidates.h"

#define COLUMN_DEPTH 5 /* A column keeps the entries within exp(-5) of its largest, however small that is. \
                        */
#define SORTED_LENGTHS 64
#define LANES 16

/* exp(x) for x up to about 0, within 2e-7 of its value, in a form that vectorises. It stops at exp(-60),
 * well short of subnormal numbers. Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
 */
static float exp_of(float x) {
    x = MAX(x, -60.f);
    const float shifted = x * 1.44269504f + 12582912.f, twos = shifted - 12582912.f;
    const float r = x - twos * 0.693359375f + twos * 2.12194440e-4f;
    float value = 1 / 24.f + r * (1 / 120.f + r * (1 / 720.f + r * (1 / 5040.f)));
    value = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * value)));
    uint32_t exponent, bits;
    memcpy(&exponent, &shifted, 4);
    memcpy(&bits, &value, 4);
    bits += exponent << 23;
    memcpy(&value, &bits, 4);
    return value;
}

static double cosine_at(const Problem *p, int i, int j) {
    size_t place = (size_t)i * p->m + j;
    return p->narrow ? p->narrow[place] : p->wide[place];
}

/* Give a row's candidates their exponents, the largest being 0, and note each column's largest. */
static void set_exponents(Work *w, Row row) {
    const Problem p = w->problem;
    const double *restrict offsets = w->offsets + p.row_classes[row.index] * p.m, sharpness = 1 / w->epsilon;
    const Column *restrict columns = w->candidates.columns + row.start;
    double *restrict gains = w->spare, best = -INFINITY;
    float *restrict exponents = w->values + row.start, *restrict column_best = w->column_best;
    if (row.length == p.m) {
        for (int j = 0; j < p.m; j++) gains[j] = p.share * cosine_at(&p, row.index, j) + offsets[j];
#pragma omp simd reduction(max : best)
        for (int j = 0; j < p.m; j++) best = MAX(gains[j], best);
#pragma omp simd
        for (int j = 0; j < p.m; j++) {
            float exponent = exponents[j] = (gains[j] - best) * sharpness, before = column_best[j];
            column_best[j] = MAX(exponent, before);
        }
        return;
    }
    for (int e = 0; e < row.length; e++) {
        gains[e] = p.share * cosine_at(&p, row.index, columns[e]) + offsets[columns[e]];
        best = MAX(gains[e], best);
    }
    for (int e = 0; e < row.length; e++) {
        float exponent = exponents[e] = (gains[e] - best) * sharpness, before = column_best[columns[e]];
        column_best[columns[e]] = MAX(exponent, before);
    }
}

/* Move the entries of `row` that pass their column's cut down to `start`, lifted. Returns their number. */
static int prune(Work *w, Row row, size_t start, const float *lift) {
    const int m = w->problem.m;
    const float *from = w->values + row.start, *cut = w->cut;
    const Column *candidates = w->candidates.columns + row.start;
    float *to = w->values + start;
    Column *columns = w->kernel.columns + start;
    int count = 0;
    if (row.length == m) {
        for (int j = 0; j < m; j++) count += from[j] >= cut[j];
        if (count > m / DENSE_SHARE) {
            for (int j = 0; j < m; j++) to[j] = from[j] + lift[j];
            return m;
        }
        count = 0;
    }
    for (int e = 0; e < row.length; e++) {
        const int j = candidates[e];
        const float exponent = from[e];
        columns[count] = j;
        to[count] = exponent + lift[j];
        count += exponent >= cut[j];
    }
    return count;
}

/* Most rows have a few entries, so guessing where each loop ends is the main cost. Sorted, it is free. */
static void sort_rows_by_length(Work *w) {
    int places[SORTED_LENGTHS + 2] = {0};
    for (int r = 0; r < w->kernel.count; r++) places[MIN(w->unsorted[r].length, SORTED_LENGTHS) + 1]++;
    for (int length = 0; length < SORTED_LENGTHS; length++) places[length + 1] += places[length];
    for (int r = 0; r < w->kernel.count; r++)
        w->kernel.rows[places[MIN(w->unsorted[r].length, SORTED_LENGTHS)]++] = w->unsorted[r];
}

/* Make the kernel of the candidates down to exp(-depth). Returns whether a column's potential was lifted. */
static bool weigh(Work *w, double depth) {
    const int m = w->problem.m;
    for (int j = 0; j < m; j++) w->column_best[j] = -INFINITY;
    for (int r = 0; r < w->candidates.count; r++) set_exponents(w, w->candidates.rows[r]);

    /* At the solution every column has an entry of 1/m or more, so lifting one that far is safe. */
    const float least = -MIN(log(m), depth / 2);
    float *lift = w->gains;
    bool lifted = false;
    for (int j = 0; j < m; j++) {
        w->cut[j] = MIN(-depth, w->column_best[j] - COLUMN_DEPTH);
        lift[j] = w->column_best[j] < least - 1 ? least - w->column_best[j] : 0;
        w->potential[j] += w->epsilon * lift[j];
        lifted |= lift[j] > 0;
    }
    size_t used = 0;
    w->kernel.count = w->candidates.count;
    for (int r = 0; r < w->kernel.count; r++) {
        Row row = w->candidates.rows[r];
        row.length = prune(w, row, used, lift);
        row.start = used;
        used += row.length;
        w->unsorted[r] = row;
    }
    float *values = w->values;
    for (size_t e = 0; e < used; e++) values[e] = exp_of(values[e]);
    sort_rows_by_length(w);
    return lifted;
}

/* The product of a kernel row with x. */
static inline double row_times(const Work *w, const Row *row, const double *restrict x) {
    const float *restrict v = w->values + row->start;
    const Column *restrict c = w->kernel.columns + row->start;
    const int length = row->length;
    double total = 0;
    int e = 0;
    if (length == w->problem.m) {
        double lanes[LANES] = {0};
        for (; e + LANES <= length; e += LANES)
            for (int k = 0; k < LANES; k++) lanes[k] += v[e + k] * x[e + k];
        for (int k = 0; k < LANES; k++) total += lanes[k];
        for (; e < length; e++) total += v[e] * x[e];
        return total;
    }
    for (; e + 4 <= length; e += 4)
        total +=
            (v[e] * x[c[e]] + v[e + 1] * x[c[e + 1]]) + (v[e + 2] * x[c[e + 2]] + v[e + 3] * x[c[e + 3]]);
    for (; e < length; e++) total += v[e] * x[c[e]];
    return total;
}

/* Add `factor` times a kernel row, or times its squares, to y. */
static inline void add_row(const Work *w, const Row *row, double factor, bool squared, double *restrict y) {
    const float *restrict v = w->values + row->start;
    const Column *restrict c = w->kernel.columns + row->start;
    const int length = row->length;
    if (length == w->problem.m)
        for (int j = 0; j < length; j++) y[j] += factor * v[j] * (squared ? v[j] : 1);
    else
        for (int e = 0; e < length; e++) y[c[e]] += factor * v[e] * (squared ? v[e] : 1);
}

/* y = K' f(K x). With `weights`, f multiplies by them. Otherwise it divides each row's mass by its sum, which
 * goes to `sums`. A short row is unrolled, so that it is read once for both products. */
static inline __attribute__((always_inline)) void there_and_back(const Work *w, const double *restrict x,
                                                                 const double *restrict weights,
                                                                 double *restrict sums, double *restrict y) {
    const Row *rows = w->kernel.rows;
    const int count = w->kernel.count;
    int r = 0;
    memset(y, 0, w->problem.m * sizeof(double));
#define FACTOR(sum) (weights ? weights[r] * (sum) : rows[r].mass / (sums[r] = (sum)))
#pragma GCC unroll 12
    for (int length = 1; length <= 12; length++)
        for (; r < count && rows[r].length == length && length < w->problem.m; r++) {
            const float *restrict v = w->values + rows[r].start;
            const Column *restrict c = w->kernel.columns + rows[r].start;
            double sum = v[0] * x[c[0]];
            for (int e = 1; e < length; e++) sum += v[e] * x[c[e]];
            const double factor = FACTOR(sum);
            for (int e = 0; e < length; e++) y[c[e]] += factor * v[e];
        }
    for (; r < count; r++) add_row(w, rows + r, FACTOR(row_times(w, rows + r, x)), false, y);
#undef FACTOR
}
