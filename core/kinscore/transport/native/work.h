/* The state of one call of the compiled solver. Nothing is global, so threads may solve at once.
 *
 * Entry (i, j) has the gain  share * cosine[i, j] + potential[j] - labels[class of i, class of j],  and row i
 * of the plan is the softmax of its gains over epsilon. So the column potential is all there is to find.
 */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef uint16_t Column;
#define MOST_COLUMNS UINT16_MAX
#define MASK_BITS 64

typedef struct {
    int n, m, row_class_count, column_class_count;
    const float *narrow; /* The cosines are in one of these two, and the other is NULL. */
    const double *wide;
    const int64_t *row_classes, *column_classes;
    double share;
    const double *labels;
} Problem;

/* A row's entries lie at [start, start + length). A length of m means all columns, in order. */
typedef struct {
    size_t start;
    int length, index;
    double mass;
} Row;

typedef struct {
    Row *rows;
    int count;
    Column *columns;
} Pattern;

/* A scaling of the kernel's columns, each row's sum under it, and the mass that each column receives. */
typedef struct {
    double *scaling, *sums, *received;
    double error;
} Point;

typedef struct {
    Problem problem;
    double epsilon, *potential;
    int *by_class; /* The rows, grouped by class. */

    /* For each class of row, the part of each column's gain that is not the cosine. */
    double *offsets;
    float *rough_offsets;

    /* The candidates: every entry that came within `window` of its row's best gain under the potential
     * `scanned`. They cover one row in `stride`, and a stride of 0 means that there are none. */
    Pattern candidates;
    double window, *scanned;
    int stride;

    Pattern kernel;
    float *values;
    size_t capacity; /* Of both patterns' columns, and of the values. */

    Point point, trial;
    double *step, *residual, *direction, *image, *damped, *preconditioner, *weights, *spare;
    float *gains, *column_best, *cut;
    Row *unsorted;
    double *class_mass, *class_kernel, *class_scaling, *class_received;
    char *memory;
} Work;

/* Point each array into `memory`, or with NULL only count the bytes. */
static inline size_t lay_out(Work *w, char *memory) {
    const Problem *p = &w->problem;
    size_t used = 0, side = MAX(p->n, p->m), classes = (size_t)p->row_class_count * p->column_class_count;
#define PLACE(array, count) \
    (w->array = memory ? (void *)(memory + used) : NULL, used += ((count) * sizeof *w->array / 64 + 1) * 64)
    PLACE(by_class, side), PLACE(scanned, side);
    PLACE(offsets, (size_t)p->row_class_count * p->m),
        PLACE(rough_offsets, (size_t)p->row_class_count * p->m);
    PLACE(candidates.rows, side), PLACE(kernel.rows, side), PLACE(unsorted, side);
    PLACE(point.scaling, side), PLACE(point.sums, side), PLACE(point.received, side);
    PLACE(trial.scaling, side), PLACE(trial.sums, side), PLACE(trial.received, side);
    PLACE(step, side), PLACE(residual, side), PLACE(direction, side), PLACE(image, side);
    PLACE(damped, side), PLACE(preconditioner, side), PLACE(weights, side), PLACE(spare, side);
    PLACE(gains, side + MASK_BITS), PLACE(column_best, side), PLACE(cut, side + MASK_BITS);
    PLACE(class_mass, classes), PLACE(class_kernel, classes);
    PLACE(class_scaling, p->column_class_count), PLACE(class_received, p->column_class_count);
#undef PLACE
    return used;
}

static inline bool open_work(Work *w, Problem problem) {
    *w = (Work){.problem = problem};
    w->memory = calloc(lay_out(w, NULL) + 64, 1);
    if (!w->memory) return false;
    lay_out(w, w->memory + (-(uintptr_t)w->memory & 63));
    int placed = 0;
    for (int c = 0; c < problem.row_class_count; c++)
        for (int i = 0; i < problem.n; i++)
            if (problem.row_classes[i] == c) w->by_class[placed++] = i;
    return true;
}

/* Make room for this many candidates, and for what a scan writes past their end. The kernel is lost. */
static inline bool reserve(Work *w, size_t entries) {
    if (entries <= w->capacity) return true;
    size_t capacity = MIN(MAX(2 * entries, (size_t)1 << 17), (size_t)w->problem.n * w->problem.m);
    Column *columns = realloc(w->candidates.columns, (capacity + MASK_BITS) * sizeof *columns);
    if (!columns) return false;
    w->candidates.columns = columns;
    free(w->kernel.columns);
    free(w->values);
    w->kernel.columns = malloc(capacity * sizeof *columns);
    w->values = malloc(capacity * sizeof *w->values);
    w->capacity = w->kernel.columns && w->values ? capacity : 0;
    return w->capacity;
}

static inline void close_work(Work *w) {
    free(w->memory);
    free(w->candidates.columns);
    free(w->kernel.columns);
    free(w->values);
}
