/* The module itself, and the conversions that its parts share. */
#include "client/python/native/native.h"

#include <pthread.h>
#include <unistd.h>

/* Asking takes two system calls, so each thread asks once, and again in a forked child. */
static _Thread_local enum { UNKNOWN, MAIN, OTHER } this_thread;

static void forget_thread(void) {
    this_thread = UNKNOWN;
}

static bool handler_raised(void *Py_UNUSED(context)) {
    PyGILState_STATE gil = PyGILState_Ensure();
    bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() != 0;
    PyGILState_Release(gil);
    return has_raised;
}

/* Only the main thread runs handlers, so the others sleep undisturbed. */
td_interrupt td_py_interrupt(void) {
    if (this_thread == UNKNOWN) {
        this_thread = gettid() == getpid() ? MAIN : OTHER;
    }
    return (td_interrupt){this_thread == MAIN ? handler_raised : NULL};
}

PyObject *td_py_raise(td_status status) {
    if (PyErr_Occurred()) {
        return NULL;
    }
    /* Copied first: running Python code may call the library, which ends the message's life. */
    PyObject *message = PyUnicode_FromString(td_error_message());
    PyObject *errors = message ? PyImport_ImportModule("tensord._errors") : NULL;
    PyObject *type = errors ? PyObject_GetAttrString(errors, td_status_name(status)) : NULL;
    if (type) {
        PyErr_SetObject(type, message);
    }
    Py_XDECREF(type);
    Py_XDECREF(errors);
    Py_XDECREF(message);
    return NULL;
}

PyObject *td_py_tuple(int count, const int64_t *numbers) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (!number || PyTuple_SetItem(tuple, i, number) != 0) {
            Py_DECREF(tuple);
            return NULL;
        }
    }
    return tuple;
}

bool td_py_append(PyObject *list, PyObject *item) {
    bool is_appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return is_appended;
}

void *td_py_allocate_for(PyObject *tuple, size_t element_size) {
    Py_ssize_t count = PyErr_Occurred() ? -1 : PyTuple_Size(tuple);
    void *room = count < 0 ? NULL : PyMem_Calloc(count, element_size);
    if (!room && count >= 0) {
        PyErr_NoMemory();
    }
    return room;
}

int td_py_to_shape(PyObject *tuple, void *out_shape) {
    td_py_shape *shape = out_shape;
    Py_ssize_t rank = PyTuple_Size(tuple);
    if (rank > TD_PY_LARGEST_RANK) {
        PyErr_Format(PyExc_ValueError, "a shape of %zd dimensions has too many", rank);
        return 0;
    }
    shape->rank = (int)rank;
    for (int i = 0; i < rank && !PyErr_Occurred(); i++) {
        shape->sizes[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    }
    return !PyErr_Occurred();
}

static bool read_spec(PyObject *pair, td_py_shape *shape, td_spec *out_spec) {
    const char *dtype;
    PyObject *sizes;
    shape->rank = -1;
    if (!PyArg_ParseTuple(pair, "sO", &dtype, &sizes) ||
        (sizes != Py_None && !td_py_to_shape(sizes, shape))) {
        return false;
    }
    *out_spec = (td_spec){td_dtype_from_name(dtype), shape->rank, shape->sizes};
    return true;
}

td_spec *td_py_read_specs(PyObject *tuple) {
    td_spec *specs = td_py_allocate_for(tuple, sizeof(td_spec) + sizeof(td_py_shape));
    Py_ssize_t count = specs ? PyTuple_Size(tuple) : 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!read_spec(PyTuple_GetItem(tuple, i), (td_py_shape *)(specs + count) + i, &specs[i])) {
            PyMem_Free(specs);
            return NULL;
        }
    }
    return specs;
}

static int add_seconds(PyObject *module, const char *name, double seconds) {
    PyObject *number = PyFloat_FromDouble(seconds);
    int result = PyModule_AddObjectRef(module, name, number);
    Py_XDECREF(number);
    return result;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tensord._native",
                                     .m_size = -1};
    if (pthread_atfork(NULL, NULL, forget_thread) != 0) {
        return PyErr_NoMemory();
    }
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (PyModule_AddStringConstant(module, "version", td_version()) != 0 ||
         PyModule_AddIntConstant(module, "max_rank", TD_MAX_RANK) != 0 ||
         add_seconds(module, "forever", TD_FOREVER) != 0 ||
         add_seconds(module, "no_wait", TD_NO_WAIT) != 0 ||
         PyModule_AddIntConstant(module, "most_plain_feeds", TD_PY_MOST_PLAIN_FEEDS) != 0 ||
         PyModule_AddIntConstant(module, "has_cuda", TD_HAS_CUDA) != 0 ||
         PyModule_AddFunctions(module, td_py_dlpack_methods) != 0 ||
         PyModule_AddFunctions(module, td_py_graph_methods) != 0 ||
         PyModule_AddFunctions(module, td_py_inspect_methods) != 0 ||
         PyModule_AddFunctions(module, td_py_run_methods) != 0 ||
         PyModule_AddFunctions(module, td_py_session_methods) != 0 ||
         PyModule_AddFunctions(module, td_py_shared_methods) != 0 ||
         PyModule_AddFunctions(module, td_py_string_methods) != 0 ||
         PyModule_AddFunctions(module, td_py_tensor_methods) != 0)) {
        Py_DECREF(module);
        return NULL;
    }
    return module;
}
