/* kinscore.smpc._native: the inner loops of ring64.py, compiled. _native.pyi describes the calls.
 * No branch or address here depends on a word's value. */
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The wire is little-endian. NumPy stands in here."
#endif

#if defined(__x86_64__) && defined(__GLIBC__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

/* A message's planes start at any address. */
typedef uint64_t __attribute__((aligned(1), may_alias)) Lane8;
typedef uint32_t __attribute__((aligned(1), may_alias)) Lane4;
typedef uint16_t __attribute__((aligned(1), may_alias)) Lane2;
typedef uint8_t Lane1;
typedef Lane8 Word;

static const uint64_t LOW_BITS = 0x0101010101010101;
/* A product with this moves the low bits of eight bytes into one byte, the first on top, and back. */
static const uint64_t SPREAD = 0x8040201008040201;
enum { RUN = 1024 };

#define EACH_BYTE_PLANE(COPY) COPY(8) COPY(4) COPY(2) COPY(1)

VECTORISED static void pack_words(const Word *restrict words, size_t count, int bits, uint8_t *restrict to) {
    int done = 0;
#define COPY(size)                                                                      \
    if (bits / 8 & size) {                                                              \
        for (size_t i = 0; i < count; i++) ((Lane##size *)to)[i] = words[i] >> done;    \
        to += count * size, done += 8 * size;                                           \
    }
    EACH_BYTE_PLANE(COPY)
#undef COPY
    for (size_t start = 0; done < bits && start < count; start += RUN) {
        const size_t run = count - start < RUN ? count - start : RUN;
        uint8_t top[RUN] = {0};
        for (size_t i = 0; i < run; i++) top[i] = words[start + i] >> done;
        for (int bit = 0; bit < bits - done; bit++) {
            uint8_t *plane = to + (count + 7) / 8 * bit + start / 8;
            for (size_t i = 0; i < (run + 7) / 8; i++)
                plane[i] = (((Lane8 *)top)[i] >> bit & LOW_BITS) * SPREAD >> 56;
        }
    }
}

VECTORISED static void unpack_words(const uint8_t *restrict from, size_t count, int bits,
                                    Word *restrict words) {
    for (size_t start = 0; start < count; start += RUN) {
        const size_t run = count - start < RUN ? count - start : RUN;
        uint8_t top[RUN] = {0};
        for (int bit = 0; bit < bits % 8; bit++) {
            const uint8_t *plane = from + count * (bits / 8) + (count + 7) / 8 * bit + start / 8;
            for (size_t i = 0; i < (run + 7) / 8; i++)
                ((Lane8 *)top)[i] |= (plane[i] * SPREAD >> 7 & LOW_BITS) << bit;
        }
        for (size_t i = 0; i < run; i++) words[start + i] = (uint64_t)top[i] << (bits / 8 * 8 % 64);
        int done = 0;
#define COPY(size)                                                                          \
    if (bits / 8 & size) {                                                                  \
        const Lane##size *plane = (const Lane##size *)(from + count * (done / 8)) + start;  \
        for (size_t i = 0; i < run; i++) words[start + i] |= (uint64_t)plane[i] << done;    \
        done += 8 * size;                                                                   \
    }
        EACH_BYTE_PLANE(COPY)
#undef COPY
    }
}

/* Both sums wait for memory, which serves several distant rows at once faster than one. */
enum { BANDS = 4 };

VECTORISED static void sum_rows(const Word *matrix, size_t rows, size_t columns, const Word *weights,
                                Word *restrict sums) {
    const size_t height = rows / BANDS;
    for (size_t i = 0; i < height; i++) {
        uint64_t sum[BANDS] = {0};
        for (size_t j = 0; j < columns; j++)
            for (int band = 0; band < BANDS; band++)
                sum[band] += matrix[(band * height + i) * columns + j] * weights[j];
        for (int band = 0; band < BANDS; band++) sums[band * height + i] += sum[band];
    }
    for (size_t i = BANDS * height; i < rows; i++)
        for (size_t j = 0; j < columns; j++) sums[i] += matrix[i * columns + j] * weights[j];
}

VECTORISED static void sum_columns(const Word *matrix, size_t rows, size_t columns, const Word *weights,
                                   Word *restrict sums) {
    const size_t height = rows / BANDS;
    for (size_t i = 0; i < height; i++)
        for (size_t j = 0; j < columns; j++) {
            uint64_t sum = 0;
            for (int band = 0; band < BANDS; band++)
                sum += matrix[(band * height + i) * columns + j] * weights[band * height + i];
            sums[j] += sum;
        }
    for (size_t i = BANDS * height; i < rows; i++)
        for (size_t j = 0; j < columns; j++) sums[j] += matrix[i * columns + j] * weights[i];
}

/* The buffers' lengths are all that memory safety rests on, and are checked here. */
static PyObject *refuse(void) {
    PyErr_SetString(PyExc_ValueError, "the buffers' lengths do not fit together");
    return NULL;
}

static PyObject *convert(PyObject *arguments, bool packing) {
    Py_buffer from, to;
    int bits;
    if (!PyArg_ParseTuple(arguments, "y*iw*", &from, &bits, &to)) return NULL;
    const size_t words = packing ? from.len : to.len, packed = packing ? to.len : from.len, count = words / 8;
    const bool fits = bits >= 0 && bits <= 64 && words % 8 == 0 &&
                      packed == count * (bits / 8) + (count + 7) / 8 * (bits % 8);
    if (fits) {
        PyThreadState *thread = PyEval_SaveThread();
        packing ? pack_words(from.buf, count, bits, to.buf) : unpack_words(from.buf, count, bits, to.buf);
        PyEval_RestoreThread(thread);
    }
    PyBuffer_Release(&from), PyBuffer_Release(&to);
    return fits ? Py_NewRef(Py_None) : refuse();
}

static PyObject *pack(PyObject *Py_UNUSED(module), PyObject *arguments) { return convert(arguments, true); }

static PyObject *unpack(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return convert(arguments, false);
}

static PyObject *add_weighted_sums(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer matrix, weights, sums;
    int of_rows;
    if (!PyArg_ParseTuple(arguments, "y*y*pw*", &matrix, &weights, &of_rows, &sums)) return NULL;
    const size_t terms = weights.len / 8, count = sums.len / 8;
    const bool fits = terms > 0 && matrix.len / 8 / terms == count && matrix.len / 8 % terms == 0;
    if (fits) {
        PyThreadState *thread = PyEval_SaveThread();
        of_rows ? sum_rows(matrix.buf, count, terms, weights.buf, sums.buf)
                : sum_columns(matrix.buf, terms, count, weights.buf, sums.buf);
        PyEval_RestoreThread(thread);
    }
    PyBuffer_Release(&matrix), PyBuffer_Release(&weights), PyBuffer_Release(&sums);
    return fits ? Py_NewRef(Py_None) : refuse();
}

static PyMethodDef methods[] = {
    {"pack", pack, METH_VARARGS, NULL},
    {"unpack", unpack, METH_VARARGS, NULL},
    {"add_weighted_sums", add_weighted_sums, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "kinscore.smpc._native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&module); }
