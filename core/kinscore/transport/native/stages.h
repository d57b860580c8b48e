/* The schedule: lower epsilon by stages, then prove the marginal error on all entries. */
#pragma once

#include "newton.h"

#define STAGE_RATIO 4.0
#define ROUNDS 20           /* Kernels for one stage. */
#define ENTRIES_A_COLUMN 7  /* While the kernel is dense, rows are skipped until about this many matter. */
#define FEWEST_ROWS 48
#define AIM 5e-6
#define ACCEPTED 7e-6 /* With 2 * OMITTED and the values' rounding, this stays under 1e-5. */
#define OMITTED 5e-7  /* The most mass that the last kernel leaves out. */
#define CLASS_EPSILON 0.03
#define CLASS_SWEEPS 200

typedef struct {
    double cost, marginal_error, label_cost;
} Transport;

typedef struct {
    double first_epsilon, depth, tolerance;
    int rounds; /* How many kernels of the last stage may fail to halve the error before it is given up. */
    bool skips_rows;
} Schedule;

static const Schedule WARM = {0.003, 7, 0.02, 4, false};
static const Schedule COLD = {0.05, 5, 0.02, 4, true};
/* A sliver of mass that must cross a wide gap hides under a rough tolerance, and its way grows longer with
 * each stage. These two go back to where the way is short, and leave it less room. */
static const Schedule RETRY = {0.008, 8, 5e-4, 8, false};
static const Schedule CAREFUL = {0.1, 16, AIM, ROUNDS, false};

typedef enum { FAILED, ROUGH, COMPLETE } Coverage;

/* Make the potential's kernel and evaluate it. The candidates serve until `caution` times the drift has
 * used up their window: with a caution of 1, no entry above exp(-depth) can be missing. */
static Coverage rebuild(Work *w, double depth, int stride, double caution) {
    const double window = depth * w->epsilon;
    set_offsets(w);
    if (stride != w->stride || window + caution * drift_since_scan(w) > w->window)
        if (!scan(w, window, stride)) return FAILED;
    const bool lifted = weigh(w, depth);
    for (int j = 0; j < w->problem.m; j++) w->point.scaling[j] = 1;
    evaluate(w, &w->point);
    if (!isfinite(w->point.error)) return FAILED;
    return caution >= 1 && stride == 1 && !lifted ? COMPLETE : ROUGH;
}

static bool settle(Work *w, double depth, int stride, double tolerance, int rounds) {
    for (int round = 0; round < rounds; round++) {
        if (rebuild(w, depth, stride, round < 3 ? 0.5 : 1) == FAILED) return false;
        const double before = w->point.error;
        if (climb(w, tolerance)) return true;
        rounds += rounds < ROUNDS && w->point.error < 0.5 * before;
    }
    return false;
}

static int stride_for_stage(Work *w) {
    const Problem *p = &w->problem;
    if (w->stride == 1) return 1;
    int stride = entries_a_row(w, 4 * w->epsilon) * p->n / p->m / ENTRIES_A_COLUMN;
    return MAX(1, MIN(stride, p->n / FEWEST_ROWS));
}

/* The cost of the plan at `w->point`, whose scaling is 1. Also sums its mass by class. */
static Transport price(Work *w) {
    const Problem *p = &w->problem;
    const size_t classes = (size_t)p->row_class_count * p->column_class_count;
    memset(w->class_mass, 0, classes * sizeof(double));
    double similarity = 0, correction = 0;
    for (int r = 0; r < w->kernel.count; r++) {
        const Row row = w->kernel.rows[r];
        const double factor = row.mass / w->point.sums[r];
        double *class_mass = w->class_mass + p->row_classes[row.index] * p->column_class_count;
        for (int e = 0; e < row.length; e++) {
            const int j = row.length == p->m ? e : w->kernel.columns[row.start + e];
            const double mass = factor * w->values[row.start + e];
            similarity += mass * cosine_at(p, row.index, j);
            class_mass[p->column_classes[j]] += mass;
        }
    }
    /* The potential is the price of a column's mass, so this removes the first-order effect of the error. */
    for (int j = 0; j < p->m; j++) correction += w->potential[j] * (1.0 / p->m - w->point.received[j]);
    const double label_cost = dot(classes, w->class_mass, p->labels);
    return (Transport){p->share * (1 - similarity) + label_cost + correction, w->point.error + 2 * OMITTED,
                       label_cost};
}

/* Solve from the present potential. An infinite marginal error means failure. */
static Transport follow(Work *w, Schedule schedule, double epsilon) {
    const Transport failure = {NAN, INFINITY, NAN};
    const double span = schedule.first_epsilon / epsilon;
    const int stages = MAX(0, (int)ceil(log(span) / log(STAGE_RATIO)));
    w->stride = 0;
    /* The last two rounds are at epsilon itself: one to get near, one with a kernel deep enough for AIM. */
    for (int stage = stages; stage >= -1; stage--) {
        w->epsilon = stage > 0 ? epsilon * pow(span, (double)stage / stages) : epsilon;
        const int stride = stage > 0 && schedule.skips_rows ? stride_for_stage(w) : 1;
        const double depth = MAX(schedule.depth, stage > 0 ? 0 : stage == 0 ? 10 : 15);
        const double tolerance = stride > 1 ? 0.05 : MIN(schedule.tolerance, stage < 0 ? AIM : 1);
        if (!settle(w, depth, stride, tolerance, stage < 0 ? schedule.rounds : ROUNDS) && stride == 1)
            return failure;
    }
    for (int round = 0; round < ROUNDS; round++) {
        const Coverage coverage = rebuild(w, log(w->problem.m / OMITTED), 1, 1);
        if (coverage == FAILED) break;
        if (coverage == COMPLETE && w->point.error <= ACCEPTED) return price(w);
        climb(w, AIM);
    }
    return failure;
}

/* New label costs mostly shift each class of columns as a whole. Predict the shifts by rebalancing the
 * last plan's mass between classes, a problem of only classes times classes entries. */
static void shift_classes(Work *w, const double *old_labels) {
    const Problem *p = &w->problem;
    const int width = p->column_class_count;
    for (int k = 0; k < p->row_class_count * width; k++)
        w->class_kernel[k] = w->class_mass[k] * exp((old_labels[k] - p->labels[k]) / CLASS_EPSILON);
    for (int d = 0; d < width; d++) w->class_scaling[d] = 1;
    for (int sweep = 0; sweep < CLASS_SWEEPS; sweep++) {
        memset(w->class_received, 0, width * sizeof(double));
        for (int c = 0; c < p->row_class_count; c++) {
            const double *row = w->class_kernel + c * width,
                         mass = distance_from(width, w->class_mass + c * width, 0);
            const double factor = mass > 0 ? mass / dot(width, row, w->class_scaling) : 0;
            for (int d = 0; d < width; d++) w->class_received[d] += factor * row[d];
        }
        for (int d = 0; d < width; d++) {
            double wanted = 0;
            for (int c = 0; c < p->row_class_count; c++) wanted += w->class_mass[c * width + d];
            if (wanted > 0) w->class_scaling[d] = wanted / w->class_received[d];
        }
    }
    for (int j = 0; j < p->m; j++)
        w->potential[j] += CLASS_EPSILON * log(w->class_scaling[p->column_classes[j]]);
}

static bool converged(Transport transport) { return isfinite(transport.marginal_error); }

/* One solve for each table of label costs, each warmed by the one before. */
static void solve_all(Work *w, double epsilon, int solves, Transport *transports, double *potentials) {
    Problem *p = &w->problem;
    const size_t table = (size_t)p->row_class_count * p->column_class_count;
    for (int s = 0; s < solves; s++, p->labels += table) {
        w->potential = potentials + (size_t)s * p->m;
        if (s > 0 && converged(transports[s - 1])) {
            memcpy(w->potential, w->potential - p->m, p->m * sizeof(double));
            shift_classes(w, p->labels - table);
            transports[s] = follow(w, WARM, epsilon);
        } else {
            memset(w->potential, 0, p->m * sizeof(double));
            transports[s] = follow(w, COLD, epsilon);
        }
        if (!converged(transports[s])) transports[s] = follow(w, RETRY, epsilon);
        if (!converged(transports[s])) {
            memset(w->potential, 0, p->m * sizeof(double));
            transports[s] = follow(w, CAREFUL, epsilon);
        }
    }
}
