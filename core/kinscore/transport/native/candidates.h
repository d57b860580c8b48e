/* The dense pass: find the entries that could carry mass. It only selects, so float32 is enough. */
#pragma once

#include "work.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "`passing` assumes little-endian words"
#endif

#define PROBE_ROWS 16
#define CANDIDATES_A_ROW 12 /* A window is widened, to last longer, while it holds no more than this. */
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

/* One bit for each of 64 gains: whether its gap to `best` reaches its cut. */
static inline uint64_t passing(const float *gains, float best, const float *cut) {
    uint64_t mask = 0;
#ifdef WITH_AVX2
    for (int k = 0; k < MASK_BITS; k += 8) {
        const __m256 gaps = _mm256_load_ps(gains + k) - best;
        mask |= (uint64_t)_mm256_movemask_ps(_mm256_cmp_ps(gaps, _mm256_load_ps(cut + k), _CMP_GE_OQ)) << k;
    }
#else
    uint8_t bytes[MASK_BITS];
    for (int k = 0; k < MASK_BITS; k++) bytes[k] = gains[k] - best >= cut[k];
    for (int k = 0; k < MASK_BITS; k += 8) {
        uint64_t word;
        memcpy(&word, bytes + k, 8);
        /* The product moves the low bit of each of 8 bytes to the top byte. */
        mask |= (word * UINT64_C(0x0102040810204080) >> 56) << k;
    }
#endif
    return mask;
}

/* List the columns whose gains pass their cuts, while the next row's cosines come from memory.
 * It returns m, and a list of no use, where they are too many. A prefetch past the matrix does no harm. */
static int list_passing(const Work *w, float best, Column *restrict columns, int next_row) {
    const Problem *p = &w->problem;
    const size_t size = p->narrow ? sizeof(float) : sizeof(double);
    const char *next = (p->narrow ? (const char *)p->narrow : (const char *)p->wide) + size * next_row * p->m;
    int count = 0;
    for (int first = 0; first < p->m; first += MASK_BITS) {
        for (size_t byte = 0; byte < size * MASK_BITS; byte += 64)
            __builtin_prefetch(next + size * first + byte);
        uint64_t mask = passing(w->gains + first, best, w->cut + first);
        Column *to = columns + count;
        count += __builtin_popcountll(mask);
        /* Four at a time, needed or not, which costs less than a wrong guess at where the bits end. */
        do
            for (int k = 0; k < 4; k++, mask &= mask - 1)
                *to++ = first + __builtin_ctzll(mask | UINT64_C(1) << 63);
        while (mask);
        if (count > p->m / DENSE_SHARE + 32) return p->m;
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
    float *cut = w->cut;
    for (int j = 0; j < m; j++) cut[j] = MIN(w->column_best[j] - column_window, row_cut);
    for (int j = m; j % MASK_BITS; j++) cut[j] = NAN; /* Nothing passes this, whatever a row holds. */
    size_t used = 0;
    for (int r = 0; r < w->candidates.count; r++) {
        if (!reserve(w, used + m)) return false;
        Row *row = w->candidates.rows + r;
        Column *columns = w->candidates.columns + used;
        const float best = rough_gains(w, row->index);
        const int length = list_passing(w, best, columns, row[r + 1 < w->candidates.count].index);
#define RAISE_CUT(j) cut[j] = MAX(cut[j], MIN(gains[j] - best - column_window, row_cut))
        if (length == m)
#pragma omp simd
            for (int j = 0; j < m; j++) columns[j] = j, RAISE_CUT(j);
        else
            for (int e = 0; e < length; e++) RAISE_CUT(columns[e]);
#undef RAISE_CUT
        row->start = used, row->length = length;
        used += length;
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
