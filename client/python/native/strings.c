/* Lists of strings, which are too long for a loop in Python. */
#include "client/python/native/native.h"

static PyObject *are_strings(PyObject *Py_UNUSED(module), PyObject *list) {
    Py_ssize_t count = PyList_Size(list);
    if (count < 0) {
        return NULL;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyList_GetItem(list, i);
        if (!PyBytes_Check(item) && !PyUnicode_Check(item)) {
            Py_RETURN_FALSE;
        }
    }
    Py_RETURN_TRUE;
}

static bool borrow(PyObject *item, td_string *out_string) {
    Py_ssize_t size = 0;
    char *bytes = NULL;
    if (PyUnicode_Check(item)) {
        out_string->data = PyUnicode_AsUTF8AndSize(item, &size);
    } else {
        out_string->data = PyBytes_AsStringAndSize(item, &bytes, &size) == 0 ? bytes : NULL;
    }
    out_string->size = size;
    return out_string->data != NULL;
}

static PyObject *point_at_strings(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *list;
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "O!K", &PyList_Type, &list, &address)) {
        return NULL;
    }
    td_string *strings = (td_string *)(uintptr_t)address;
    for (Py_ssize_t i = 0, count = PyList_Size(list); i < count; i++) {
        if (!borrow(PyList_GetItem(list, i), &strings[i])) {
            return NULL;
        }
    }
    Py_RETURN_NONE;
}

static PyObject *copy_strings(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned long long address;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(arguments, "Kn", &address, &count)) {
        return NULL;
    }
    const td_string *strings = (const td_string *)(uintptr_t)address;
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) {
        PyObject *item = PyBytes_FromStringAndSize(strings[i].data, (Py_ssize_t)strings[i].size);
        if (!item || PyList_SetItem(list, i, item) != 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

PyMethodDef td_py_string_methods[] = {
    {"are_strings", are_strings, METH_O},
    {"point_at_strings", point_at_strings, METH_VARARGS},
    {"copy_strings", copy_strings, METH_VARARGS},
    {0},
};
