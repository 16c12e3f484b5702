/* tensord._native: libtensord's calls, made without the GIL. tensord/_native.pyi describes each.
 *
 * Objects cross as capsules and elements as addresses. The package around this module keeps the
 * owner of an address alive, and does all that can be written in Python. */
#ifndef TD_PYTHON_NATIVE_H
#define TD_PYTHON_NATIVE_H

#ifndef Py_LIMITED_API
#define Py_LIMITED_API 0x030A0000
#endif
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <tensord/tensord.h>

/* NumPy's limit. The library checks its own. */
enum { TD_PY_LARGEST_RANK = 64 };
/* Their shapes are on the stack. */
enum { TD_PY_MOST_PLAIN_FEEDS = 16 };

typedef struct td_py_shape {
    int rank;
    int64_t sizes[TD_PY_LARGEST_RANK];
    int64_t strides[TD_MAX_RANK]; /* of an input that is on a GPU */
} td_py_shape;

/* What makes this thread's waits run Python's signal handlers, and end if one raises. */
td_interrupt td_py_interrupt(void);

#define TD_PY_WITHOUT_GIL(statement)                                                               \
    do {                                                                                           \
        td_interrupt td_py_outer_ = td_set_interrupt(td_py_interrupt());                           \
        PyThreadState *td_py_thread_ = PyEval_SaveThread();                                        \
        statement;                                                                                 \
        PyEval_RestoreThread(td_py_thread_);                                                       \
        td_set_interrupt(td_py_outer_);                                                            \
    } while (0)

/* Raises the tensord.Error for this thread's latest failure, unless a signal handler has raised
 * already, and returns NULL. */
PyObject *td_py_raise(td_status status);

PyObject *td_py_tuple(int count, const int64_t *numbers);

/* Appends to a list and gives up `item`, which is NULL if making it failed. */
bool td_py_append(PyObject *list, PyObject *item);

/* Zeroed room for an element for each item of a tuple, or NULL if an error is raised. */
void *td_py_allocate_for(PyObject *tuple, size_t element_size);

/* From a tuple of (dtype, shape or None), in one block for PyMem_Free. NULL if an error is raised.
 */
td_spec *td_py_read_specs(PyObject *tuple);

/* Converters for PyArg_ParseTuple's "O&". */
int td_py_to_shape(PyObject *tuple, void *out_shape);
int td_py_to_session(PyObject *capsule, void *out_session);
int td_py_to_tensor(PyObject *capsule, void *out_tensor);
int td_py_to_graph(PyObject *capsule, void *out_graph);
int td_py_to_output(PyObject *capsule, void *out_output);

/* The caller frees the list, and checks for a raised error. */
td_output **td_py_read_outputs(PyObject *tuple);

/* Takes over the reference to `tensor`, also on failure. */
PyObject *td_py_from_tensor(td_tensor *tensor);
/* Likewise, as a list. */
PyObject *td_py_from_tensors(size_t count, td_tensor **tensors);

/* From the capsule of a tensor or a draft, a handle, or an array's tuple. It borrows both
 * arguments. */
bool td_py_input(PyObject *value, td_py_shape *shape, td_input *out_input);

extern PyMethodDef td_py_dlpack_methods[], td_py_graph_methods[], td_py_inspect_methods[],
    td_py_run_methods[], td_py_session_methods[], td_py_shared_methods[], td_py_string_methods[],
    td_py_tensor_methods[];

#endif
