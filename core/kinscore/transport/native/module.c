/* kinscore.transport._native: the fast solver, compiled. _native.pyi describes the call. */
#include <Python.h>

#include "stages.h"

#ifdef __x86_64__
void solve_all_with_avx2(Work *w, double epsilon, int solves, Transport *transports, double *potentials);
#define HAS_AVX2 \
    (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") && \
     __builtin_cpu_supports("popcnt"))
#else
#define HAS_AVX2 false
#define solve_all_with_avx2 solve_all
#endif

enum { COSINES, ROW_CLASSES, COLUMN_CLASSES, LABELS, TRANSPORTS, POTENTIALS, ARRAYS };

static bool holds(const Py_buffer *view, int dimensions, const char *formats, Py_ssize_t size) {
    return view->ndim == dimensions && view->len > 0 && view->itemsize == size && strlen(view->format) == 1 &&
           strchr(formats, view->format[0]);
}

static bool are_classes(const Py_buffer *view, Py_ssize_t count, Py_ssize_t classes) {
    if (!holds(view, 1, "lq", 8) || view->shape[0] != count) return false;
    for (Py_ssize_t i = 0; i < count; i++)
        if ((uint64_t)((const int64_t *)view->buf)[i] >= (uint64_t)classes) return false;
    return true;
}

/* All that memory safety rests on is checked here, whatever the caller has checked. */
static bool fit_together(const Py_buffer *views) {
    if (!(holds(views + COSINES, 2, "f", 4) || holds(views + COSINES, 2, "d", 8)) ||
        !holds(views + LABELS, 3, "d", 8) || !holds(views + TRANSPORTS, 2, "d", 8) ||
        !holds(views + POTENTIALS, 2, "d", 8))
        return false;
    const Py_ssize_t *size = views[COSINES].shape, *labels = views[LABELS].shape;
    return size[0] <= MOST_COLUMNS && size[1] <= MOST_COLUMNS && views[LABELS].len <= INT_MAX &&
           are_classes(views + ROW_CLASSES, size[0], labels[1]) &&
           are_classes(views + COLUMN_CLASSES, size[1], labels[2]) &&
           views[TRANSPORTS].shape[0] == labels[0] && views[TRANSPORTS].shape[1] == 3 &&
           views[POTENTIALS].shape[0] == labels[0] && views[POTENTIALS].shape[1] == size[1];
}

static PyObject *solve_views(const Py_buffer *views, double share, double epsilon, bool portable) {
    if (!fit_together(views) || !(epsilon >= 1e-6 && epsilon < INFINITY)) {
        PyErr_SetString(PyExc_ValueError, "the arguments do not describe a transport problem");
        return NULL;
    }
    const bool narrow = views[COSINES].itemsize == sizeof(float);
    const Problem problem = {
        .n = views[COSINES].shape[0],
        .m = views[COSINES].shape[1],
        .row_class_count = views[LABELS].shape[1],
        .column_class_count = views[LABELS].shape[2],
        .narrow = narrow ? views[COSINES].buf : NULL,
        .wide = narrow ? NULL : views[COSINES].buf,
        .row_classes = views[ROW_CLASSES].buf,
        .column_classes = views[COLUMN_CLASSES].buf,
        .share = share,
        .labels = views[LABELS].buf,
    };
    Work work;
    if (!open_work(&work, problem)) return PyErr_NoMemory();
    PyThreadState *thread = PyEval_SaveThread();
    (HAS_AVX2 && !portable ? solve_all_with_avx2 : solve_all)(&work, epsilon, views[LABELS].shape[0],
                                                              views[TRANSPORTS].buf, views[POTENTIALS].buf);
    close_work(&work);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *solve(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *arrays[ARRAYS], *outcome = NULL;
    Py_buffer views[ARRAYS];
    double share, epsilon;
    int portable, held = 0;
    if (!PyArg_ParseTuple(arguments, "OOOOddOOp", arrays + COSINES, arrays + ROW_CLASSES,
                          arrays + COLUMN_CLASSES, arrays + LABELS, &share, &epsilon, arrays + TRANSPORTS,
                          arrays + POTENTIALS, &portable))
        return NULL;
    for (; held < ARRAYS; held++) {
        const int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (held >= TRANSPORTS ? PyBUF_WRITABLE : 0);
        if (PyObject_GetBuffer(arrays[held], views + held, flags) < 0) break;
    }
    if (held == ARRAYS) outcome = solve_views(views, share, epsilon, portable);
    while (held--) PyBuffer_Release(views + held);
    return outcome;
}

static PyMethodDef methods[] = {{"solve", solve, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "kinscore.transport._native",
                             .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&module); }
