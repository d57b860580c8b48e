/* kinscore.smpc._product: the matrix product of ring32.py, compiled. _product.pyi describes the call.
 * No branch or address here depends on a word's value. */
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__) && defined(__GLIBC__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

/* A tile of the result, HEIGHT by WIDTH, stays in registers while its sums run. */
enum { LANES = 8, WIDTH = 2 * LANES, HEIGHT = 4, BAND = 128 };
typedef uint32_t Word __attribute__((aligned(1), may_alias));
typedef uint32_t Lanes __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

/* `panel` has room for WIDTH rows of `right`, turned so that their words for one term lie side by side.
 * A tile that overhangs an edge repeats the last row, and its surplus is not stored. */
VECTORISED static void multiply(const Word *left, size_t rows, const Word *right, size_t columns, size_t terms,
                                Word *restrict panel, Word *restrict result) {
    for (size_t band = 0; band < rows; band += BAND)
        for (size_t column = 0; column < columns; column += WIDTH) {
            const size_t width = least(WIDTH, columns - column);
            for (size_t j = 0; j < WIDTH; j++)
                for (size_t k = 0; k < terms; k++)
                    panel[k * WIDTH + j] = right[(column + least(j, width - 1)) * terms + k];
            for (size_t row = band; row < least(band + BAND, rows); row += HEIGHT) {
                Lanes low[HEIGHT] = {0}, high[HEIGHT] = {0};
                for (size_t k = 0; k < terms; k++)
                    for (size_t i = 0; i < HEIGHT; i++) {
                        const uint32_t word = left[least(row + i, rows - 1) * terms + k];
                        low[i] += word * ((Lanes *)panel)[2 * k];
                        high[i] += word * ((Lanes *)panel)[2 * k + 1];
                    }
                for (size_t i = 0; i < HEIGHT; i++) {
                    Word *to = result + least(row + i, rows - 1) * columns + column;
                    if (width == WIDTH) ((Lanes *)to)[0] = low[i], ((Lanes *)to)[1] = high[i];
                    else memcpy(to, (Lanes[]){low[i], high[i]}, 4 * width);
                }
            }
        }
}

/* The buffers' lengths are all that memory safety rests on, and are checked here. */
static PyObject *product(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer left, right, result;
    Py_ssize_t terms;
    if (!PyArg_ParseTuple(arguments, "y*y*nw*", &left, &right, &terms, &result)) return NULL;
    const size_t rows = terms > 0 ? left.len / 4 / terms : 0, columns = terms > 0 ? right.len / 4 / terms : 0;
    const size_t entries = result.len / 4;
    const bool fits = rows && columns && entries / rows == columns && entries % rows == 0;
    Word *panel = fits ? PyMem_Calloc(terms, 4 * WIDTH) : NULL;
    if (panel) {
        PyThreadState *thread = PyEval_SaveThread();
        multiply(left.buf, rows, right.buf, columns, terms, panel, result.buf);
        PyEval_RestoreThread(thread);
        PyMem_Free(panel);
    } else if (fits) PyErr_NoMemory();
    else PyErr_SetString(PyExc_ValueError, "the buffers' lengths do not fit together");
    PyBuffer_Release(&left), PyBuffer_Release(&right), PyBuffer_Release(&result);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {{"product", product, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "kinscore.smpc._product", .m_methods = methods};

PyMODINIT_FUNC PyInit__product(void) { return PyModuleDef_Init(&module); }
