/* Climb the semi-dual on one kernel K, by the same steps as solver.py:
 *
 *     F(x) = mean(x) - sum(mass * log(K exp(x)))        scaling = exp(x)
 */
#pragma once

#include "kernel.h"

#define NEWTON_STEPS 60
#define GRADIENT_STEPS 300
#define HALVINGS 12
#define DAMPING 0.3  /* Times the mean error of a column. */
#define FORCING 0.45 /* The share of the error that a Newton direction may leave. */
#define CLASS_TOLERANCE 1e-3
#define LONGEST_STEP 4.0
#define DRIFT 14.0 /* Once x spans this much, the entries left out may matter. */

static double dot(int count, const double *a, const double *b) {
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int j = 0; j < count; j++) total += a[j] * b[j];
    return total;
}

static double distance_from(int count, const double *values, double centre) {
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int j = 0; j < count; j++) total += fabs(values[j] - centre);
    return total;
}

static double mean_of(int count, const double *values) {
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int j = 0; j < count; j++) total += values[j];
    return total / count;
}

/* exp(x) up to LONGEST_STEP either way, within 2e-14 of its value, in a form that vectorises. */
static inline double exp_of_step(double x) {
    double value = 1;
    for (int k = 11; k > 0; k--) value = 1 + x * (1.0 / (16 * k)) * value;
    for (int k = 0; k < 4; k++) value *= value;
    return value;
}

/* The sum of mass * log(trial's row sum / point's). Neighbours of equal mass share one logarithm. */
static double log_growth(const Work *w) {
    const Row *rows = w->kernel.rows;
    double total = 0;
    for (int r = 0; r < w->kernel.count;) {
        const double mass = rows[r].mass;
        double ratio = 1;
        for (const int end = MIN(r + 64, w->kernel.count); r < end && rows[r].mass == mass; r++)
            ratio *= w->trial.sums[r] / w->point.sums[r];
        total += mass * log(ratio);
    }
    return total;
}

/* Fill in a point from its scaling. */
static void evaluate(const Work *w, Point *point) {
    const int m = w->problem.m;
    there_and_back(w, point->scaling, NULL, point->sums, point->received);
    for (int j = 0; j < m; j++) point->received[j] *= point->scaling[j];
    point->error = distance_from(m, point->received, 1.0 / m);
}

/* image = (diag(received) - P' diag(1 / mass) P + damping) direction. */
static void hessian_times(Work *w) {
    const int m = w->problem.m;
    const double *scaling = w->point.scaling;
    for (int j = 0; j < m; j++) w->spare[j] = scaling[j] * w->direction[j];
    there_and_back(w, w->spare, w->weights, NULL, w->image);
    for (int j = 0; j < m; j++) w->image[j] = w->damped[j] * w->direction[j] - scaling[j] * w->image[j];
}

/* Put the damped Newton step in `w->step`, by conjugate gradients with the diagonal as preconditioner. */
static void find_step(Work *w) {
    const int m = w->problem.m;
    const Point *at = &w->point;
    double *step = w->step, *residual = w->residual, *direction = w->direction, *image = w->image;
    memset(image, 0, m * sizeof(double));
    for (int r = 0; r < w->kernel.count; r++) {
        w->weights[r] = w->kernel.rows[r].mass / (at->sums[r] * at->sums[r]);
        add_row(w, w->kernel.rows + r, w->weights[r], true, image);
    }
#pragma omp simd
    for (int j = 0; j < m; j++) {
        w->damped[j] = at->received[j] + DAMPING * at->error / m;
        w->preconditioner[j] = 1 / (w->damped[j] - at->scaling[j] * at->scaling[j] * image[j]);
        step[j] = 0;
        residual[j] = 1.0 / m - at->received[j];
        direction[j] = w->preconditioner[j] * residual[j];
    }
    double size = dot(m, residual, direction);
    for (int k = 0; k < GRADIENT_STEPS; k++) {
        hessian_times(w);
        const double curvature = dot(m, direction, image), length = size / curvature;
        if (!(curvature > 0)) break;
#pragma omp simd
        for (int j = 0; j < m; j++) {
            step[j] += length * direction[j];
            residual[j] -= length * image[j];
            image[j] = w->preconditioner[j] * residual[j];
        }
        if (distance_from(m, residual, 0) <= FORCING * at->error) break;
        const double next = dot(m, residual, image), keep = next / size;
        for (int j = 0; j < m; j++) direction[j] = image[j] + keep * direction[j];
        size = next;
    }
}

/* Take the longest of the halved steps that raises F by a fair part of what its slope promises. */
static void take_step(Work *w) {
    const int m = w->problem.m;
    const double mean = mean_of(m, w->step);
    for (int j = 0; j < m; j++) w->step[j] = MAX(-LONGEST_STEP, MIN(w->step[j] - mean, LONGEST_STEP));
    for (int k = 0; k < HALVINGS; k++) {
        for (int j = 0; j < m; j++) w->trial.scaling[j] = w->point.scaling[j] * exp_of_step(w->step[j]);
        evaluate(w, &w->trial);
        const double rise = mean_of(m, w->step), slope = rise - dot(m, w->point.received, w->step);
        const double gain = rise - log_growth(w);
        if (gain > MAX(0, 0.1 * slope) - 1e-15) {
            const Point before = w->point;
            w->point = w->trial, w->trial = before;
            return;
        }
        for (int j = 0; j < m; j++) w->step[j] /= 2;
    }
}

/* Classes are far apart, so a small net imbalance between them can take a long move to mend. It is cheapest
 * to make that move early, so the classes' totals are held to a tolerance of their own. */
static bool balanced(Work *w, double tolerance) {
    const Problem *p = &w->problem;
    if (!(w->point.error <= tolerance)) return false;
    memset(w->class_received, 0, p->column_class_count * sizeof(double));
    for (int j = 0; j < p->m; j++)
        w->class_received[p->column_classes[j]] += w->point.received[j] - 1.0 / p->m;
    return distance_from(p->column_class_count, w->class_received, 0) <=
           CLASS_TOLERANCE * p->column_class_count;
}

static bool drifted(const Work *w) {
    double low = INFINITY, high = 0;
    for (int j = 0; j < w->problem.m; j++)
        low = MIN(w->point.scaling[j], low), high = MAX(w->point.scaling[j], high);
    return !(high < low * exp(DRIFT));
}

/* Alternate Sinkhorn sweeps and Newton steps from `w->point`, then absorb the scaling into the potential.
 * Returns whether the error came under `tolerance` without drifting. */
static bool climb(Work *w, double tolerance) {
    const int m = w->problem.m;
    for (int k = 0; k < NEWTON_STEPS; k++) {
        for (int sweeps = k ? 1 : 3; sweeps && w->point.error > tolerance; sweeps--) {
            for (int j = 0; j < m; j++) w->point.scaling[j] /= m * w->point.received[j];
            evaluate(w, &w->point);
        }
        if (balanced(w, tolerance) || drifted(w)) break;
        find_step(w);
        take_step(w);
    }
    /* A potential near 0 keeps the float32 gains within ROUNDING. */
    for (int j = 0; j < m; j++) w->potential[j] += w->epsilon * log(w->point.scaling[j]);
    const double mean = mean_of(m, w->potential);
    for (int j = 0; j < m; j++) w->potential[j] -= mean;
    return balanced(w, tolerance);
}
