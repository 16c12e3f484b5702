/* Tensors, views and drafts, each in a capsule that ends it. */
#include "client/python/native/native.h"

static const char tensor_name[] = "tensord.tensor";
static const char view_name[] = "tensord.view";
static const char draft_name[] = "tensord.draft";

static void release_tensor(PyObject *capsule) {
    td_tensor_release(PyCapsule_GetPointer(capsule, tensor_name));
}

PyObject *td_py_from_tensor(td_tensor *tensor) {
    PyObject *capsule = PyCapsule_New(tensor, tensor_name, release_tensor);
    if (!capsule) {
        td_tensor_release(tensor);
    }
    return capsule;
}

int td_py_to_tensor(PyObject *capsule, void *out_tensor) {
    td_tensor *tensor = PyCapsule_GetPointer(capsule, tensor_name);
    *(td_tensor **)out_tensor = tensor;
    return tensor != NULL;
}

bool td_py_input(PyObject *value, td_py_shape *shape, td_input *out_input) {
    const char *dtype, *handle;
    unsigned long long address;
    if (PyCapsule_IsValid(value, tensor_name)) {
        *out_input = td_input_tensor(PyCapsule_GetPointer(value, tensor_name));
    } else if (PyCapsule_IsValid(value, draft_name)) {
        *out_input = td_input_draft(PyCapsule_GetPointer(value, draft_name));
    } else if (PyUnicode_Check(value)) {
        if (!PyArg_Parse(value, "s", &handle)) {
            return false;
        }
        *out_input = td_input_handle(handle);
    } else if (PyArg_ParseTuple(value, "sO&K", &dtype, td_py_to_shape, shape, &address)) {
        *out_input = td_input_array(td_dtype_from_name(dtype), shape->rank, shape->sizes,
                                    (const void *)(uintptr_t)address);
    } else {
        return false;
    }
    return true;
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *capsule) {
    td_tensor *tensor;
    if (!td_py_to_tensor(capsule, &tensor)) {
        return NULL;
    }
    return Py_BuildValue("ssNs", td_tensor_handle(tensor), td_dtype_name(td_tensor_dtype(tensor)),
                         td_py_tuple(td_tensor_rank(tensor), td_tensor_shape(tensor)),
                         td_tensor_device(tensor));
}

/* ---- Views ---- */

static void destroy_view(td_view *view) {
    TD_PY_WITHOUT_GIL(td_view_unmap(view));
    PyMem_Free(view);
}

static void destroy_view_capsule(PyObject *capsule) {
    destroy_view(PyCapsule_GetPointer(capsule, view_name));
}

static PyObject *map(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_tensor *tensor;
    int is_private;
    if (!PyArg_ParseTuple(arguments, "O&p", td_py_to_tensor, &tensor, &is_private)) {
        return NULL;
    }
    td_view *view = PyMem_Calloc(1, sizeof *view);
    if (!view) {
        return PyErr_NoMemory();
    }
    td_status status;
    TD_PY_WITHOUT_GIL(status = (is_private ? td_tensor_map_private : td_tensor_map)(tensor, view));
    PyObject *capsule = status == TD_OK ? PyCapsule_New(view, view_name, destroy_view_capsule)
                                        : td_py_raise(status);
    if (!capsule) {
        destroy_view(view);
        return NULL;
    }
    return Py_BuildValue("NN", capsule, PyLong_FromVoidPtr((void *)view->data));
}

/* ---- Drafts ---- */

static void destroy_draft(PyObject *capsule) {
    td_draft *draft = PyCapsule_GetPointer(capsule, draft_name);
    TD_PY_WITHOUT_GIL(td_draft_destroy(draft));
}

static PyObject *create_draft(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_session *session;
    const char *dtype, *device;
    td_py_shape shape;
    if (!PyArg_ParseTuple(arguments, "O&sO&z", td_py_to_session, &session, &dtype, td_py_to_shape,
                          &shape, &device)) {
        return NULL;
    }
    td_draft *draft;
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_draft_create(session, td_dtype_from_name(dtype), shape.rank,
                                               shape.sizes, device, &draft));
    if (status != TD_OK) {
        return td_py_raise(status);
    }
    PyObject *capsule = PyCapsule_New(draft, draft_name, destroy_draft);
    if (!capsule) {
        td_draft_destroy(draft);
        return NULL;
    }
    return Py_BuildValue("NN", capsule, PyLong_FromVoidPtr(td_draft_data(draft)));
}

PyMethodDef td_py_tensor_methods[] = {
    {"describe", describe, METH_O},
    {"map", map, METH_VARARGS},
    {"create_draft", create_draft, METH_VARARGS},
    {0},
};
