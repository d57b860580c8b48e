/* The dense pass: find the entries that could carry mass. It only selects, so float32 is enough. */
#pragma once

#include "work.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "mask_at assumes little-endian words"
#endif

#define PROBE_ROWS 16
#define CANDIDATES_A_ROW 16 /* A window is widened, to last longer, while it holds no more than this. */
#define WIDENINGS 8
#define WIDENING 1.3
#define COLUMN_WINDOW 0.6 /* A column keeps entries within this share of the window of its own best. */
#define DENSE_SHARE 6     /* With more than one entry in so many, a whole row is faster than an index. */
#define ROUNDING 2e-6     /* Exceeds the error of a difference of two gains in float32. */

static void set_offsets(Work *w) {
    const Problem *p = &w->problem;
    for (int c = 0; c < p->row_class_count; c++) {
        const double *labels = p->labels + (size_t)c * p->column_class_count;
        size_t start = (size_t)c * p->m;
        for (int j = 0; j < p->m; j++)
            w->rough_offsets[start + j] = w->offsets[start + j] =
                w->potential[j] - labels[p->column_classes[j]];
    }
}

/* Put row i's gains in `w->gains`, and return the best. */
static float rough_gains(Work *w, int i) {
    const Problem *p = &w->problem;
    const int m = p->m;
    const float *restrict offsets = w->rough_offsets + p->row_classes[i] * m, share = p->share;
    float *restrict gains = w->gains, best = -INFINITY;
#define GAINS(cosines)                                                      \
    _Pragma("omp simd reduction(max : best)") for (int j = 0; j < m; j++) { \
        float gain = share * (float)(cosines)[j] + offsets[j];              \
        gains[j] = gain;                                                    \
        best = MAX(gain, best);                                             \
    }
    if (p->narrow) {
        const float *restrict cosines = p->narrow + (size_t)i * m;
        GAINS(cosines)
    } else {
        const double *restrict cosines = p->wide + (size_t)i * m;
        GAINS(cosines)
    }
#undef GAINS
    return best;
}

static int count_from(const float *values, int count, float least) {
    int total = 0;
    for (int j = 0; j < count; j++) total += values[j] >= least;
    return total;
}

/* The middle of the k-th of `parts` equal parts of [0, count). */
static int spread(int k, int parts, int count) { return (2 * (int64_t)k + 1) * count / (2 * parts); }

/* About how many entries of a row lie within `window` of its best. */
static double entries_a_row(Work *w, double window) {
    int total = 0;
    set_offsets(w);
    for (int k = 0; k < PROBE_ROWS; k++) {
        float best = rough_gains(w, spread(k, PROBE_ROWS, w->problem.n));
        total += count_from(w->gains, w->problem.m, best - window);
    }
    return (double)total / PROBE_ROWS;
}

/* Take one row in `stride`. Each class keeps its exact mass, since that decides how much must change class.
 */
static void choose_rows(Work *w, int stride) {
    const Problem *p = &w->problem;
    Pattern *chosen = &w->candidates;
    chosen->count = 0;
    if (stride == 1) {
        for (int i = 0; i < p->n; i++) chosen->rows[chosen->count++] = (Row){.index = i, .mass = 1.0 / p->n};
        return;
    }
    for (int first = 0, end = 0; first < p->n; first = end) {
        while (end < p->n && p->row_classes[w->by_class[end]] == p->row_classes[w->by_class[first]]) end++;
        int size = end - first, taken = MAX((size + stride - 1) / stride, MIN(size, 4));
        for (int k = 0; k < taken; k++)
            chosen->rows[chosen->count++] = (Row){.index = w->by_class[first + spread(k, taken, size)],
                                                  .mass = (double)size / taken / p->n};
    }
}

/* From a few rows, widen the window as far as is cheap, and give each column a first best. */
static double probe(Work *w, double window) {
    const int m = w->problem.m, probes = MIN(PROBE_ROWS, w->candidates.count);
    int counts[WIDENINGS] = {0};
    for (int j = 0; j < m; j++) w->column_best[j] = -INFINITY;
    for (int k = 0; k < probes; k++) {
        float best = rough_gains(w, w->candidates.rows[spread(k, probes, w->candidates.count)].index);
        for (int j = 0; j < m; j++) w->column_best[j] = MAX(w->gains[j] - best, w->column_best[j]);
        double wider = window;
        for (int u = 0; u < WIDENINGS; u++) counts[u] += count_from(w->gains, m, best - (wider *= WIDENING));
    }
    for (int u = 0; u < WIDENINGS && counts[u] <= CANDIDATES_A_ROW * probes; u++) window *= WIDENING;
    return window;
}

/* Pack 64 bytes, each 0 or 1, into bits. The product moves the low bit of each of 8 bytes to the top byte. */
static uint64_t mask_at(const uint8_t *bytes) {
    uint64_t mask = 0;
    for (int k = 0; k < 8; k++) {
        uint64_t word;
        memcpy(&word, bytes + 8 * k, 8);
        mask |= (word * UINT64_C(0x0102040810204080) >> 56) << 8 * k;
    }
    return mask;
}

/* List the columns marked in `w->kept`, while the next row's cosines come from memory. */
static int list_kept(const Work *w, Column *restrict columns, int next_row) {
    const Problem *p = &w->problem;
    const size_t size = p->narrow ? sizeof(float) : sizeof(double);
    const char *next = (p->narrow ? (const char *)p->narrow : (const char *)p->wide) + size * next_row * p->m;
    int count = 0;
    for (int first = 0; first < p->m; first += MASK_BITS) {
        for (size_t byte = 0; byte < size * MIN(MASK_BITS, p->m - first); byte += 64)
            __builtin_prefetch(next + size * first + byte);
        for (uint64_t mask = mask_at(w->kept + first); mask; mask &= mask - 1)
            columns[count++] = first + __builtin_ctzll(mask);
        if (count > p->m / DENSE_SHARE + 32) {
            for (count = 0; count < p->m; count++) columns[count] = count;
            break;
        }
    }
    return count;
}

/* Keep what lies within `window` of its row's best, or near its column's best. False if memory ran out. */
static bool scan(Work *w, double window, int stride) {
    const int m = w->problem.m;
    choose_rows(w, stride);
    w->stride = stride;
    w->window = probe(w, window);
    memcpy(w->scanned, w->potential, m * sizeof(double));

    const float row_cut = -w->window - ROUNDING, column_window = COLUMN_WINDOW * w->window + ROUNDING;
    const float *gains = w->gains;
    float *column_best = w->column_best;
    uint8_t *kept = w->kept;
    size_t used = 0;
    for (int r = 0; r < w->candidates.count; r++) {
        if (!reserve(w, used + m)) return false;
        Row *row = w->candidates.rows + r;
        const float best = rough_gains(w, row->index);
#pragma omp simd
        for (int j = 0; j < m; j++) {
            float gain = gains[j] - best, top = MAX(gain, column_best[j]), column_cut = top - column_window;
            column_best[j] = top;
            kept[j] = gain >= MIN(column_cut, row_cut);
        }
        row->start = used;
        row->length = list_kept(w, w->candidates.columns + used, row[r + 1 < w->candidates.count].index);
        used += row->length;
    }
    return true;
}

/* The most that an entry can have gained on its row's best since the scan. */
static double drift_since_scan(const Work *w) {
    double low = INFINITY, high = -INFINITY;
    for (int j = 0; j < w->problem.m; j++) {
        double move = w->potential[j] - w->scanned[j];
        low = MIN(move, low), high = MAX(move, high);
    }
    return high - low;
}
