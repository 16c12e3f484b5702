/* Tensors, views and drafts, each in a capsule that ends it. */
#include "client/python/native/native.h"

#include <stddef.h>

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

static bool read_strides(PyObject *tuple, td_py_shape *shape) {
    td_py_shape given;
    if (!td_py_to_shape(tuple, &given)) {
        return false;
    }
    if (given.rank != shape->rank) {
        PyErr_Format(PyExc_ValueError, "an array of rank %d has %d strides", shape->rank,
                     given.rank);
        return false;
    }
    for (int i = 0; i < given.rank && i < TD_MAX_RANK; i++) { /* the library refuses more */
        shape->strides[i] = given.sizes[i];
    }
    return true;
}

static bool read_array(PyObject *tuple, td_py_shape *shape, td_input *out_input) {
    const char *name;
    unsigned long long address, stream = 0;
    PyObject *strides = NULL;
    if (!PyArg_ParseTuple(tuple, "sO&K|OK", &name, td_py_to_shape, shape, &address, &strides,
                          &stream) ||
        (strides && strides != Py_None && !read_strides(strides, shape))) {
        return false;
    }
    td_dtype dtype = td_dtype_from_name(name);
    const void *data = (const void *)(uintptr_t)address;
    *out_input = strides ? td_input_device_array(dtype, shape->rank, shape->sizes,
                                                 strides == Py_None ? NULL : shape->strides, data,
                                                 (void *)(uintptr_t)stream)
                         : td_input_array(dtype, shape->rank, shape->sizes, data);
    return true;
}

PyObject *td_py_from_tensors(size_t count, td_tensor **tensors) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; i < count; i++) {
        if (!list) {
            td_tensor_release(tensors[i]);
        } else if (!td_py_append(list, td_py_from_tensor(tensors[i]))) {
            Py_CLEAR(list);
        }
    }
    return list;
}

bool td_py_input(PyObject *value, td_py_shape *shape, td_input *out_input) {
    const char *handle;
    if (PyCapsule_IsValid(value, tensor_name)) {
        *out_input = td_input_tensor(PyCapsule_GetPointer(value, tensor_name));
    } else if (PyCapsule_IsValid(value, draft_name)) {
        *out_input = td_input_draft(PyCapsule_GetPointer(value, draft_name));
    } else if (PyUnicode_Check(value)) {
        if (!PyArg_Parse(value, "s", &handle)) {
            return false;
        }
        *out_input = td_input_handle(handle);
    } else {
        return read_array(value, shape, out_input);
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

static PyObject *read_scalar(PyObject *Py_UNUSED(module), PyObject *capsule) {
    td_tensor *tensor;
    if (!td_py_to_tensor(capsule, &tensor)) {
        return NULL;
    }
    td_dtype dtype = td_tensor_dtype(tensor);
    char bytes[sizeof(double _Complex)];
    if (td_tensor_rank(tensor) > 0 || dtype == TD_STRING || td_dtype_size(dtype) > sizeof bytes) {
        Py_RETURN_NONE;
    }
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_tensor_read(tensor, dtype, 1, bytes));
    return status == TD_OK
               ? Py_BuildValue("sy#", td_dtype_name(dtype), bytes, (Py_ssize_t)td_dtype_size(dtype))
               : td_py_raise(status);
}

/* ---- Views ---- */

static void destroy_view_capsule(PyObject *capsule) {
    td_view *view = PyCapsule_GetPointer(capsule, view_name);
    TD_PY_WITHOUT_GIL(td_view_unmap(view));
    PyMem_Free(view);
}

/* Takes over the view, also on failure. */
static PyObject *from_view(td_view view) {
    td_view *kept = PyMem_Malloc(sizeof *kept);
    PyObject *capsule =
        kept ? PyCapsule_New(kept, view_name, destroy_view_capsule) : PyErr_NoMemory();
    if (!kept || !capsule) {
        TD_PY_WITHOUT_GIL(td_view_unmap(&view));
        PyMem_Free(kept);
        return NULL;
    }
    *kept = view;
    return Py_BuildValue("NNi", capsule, PyLong_FromVoidPtr((void *)view.data), view.gpu);
}

static PyObject *map(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_tensor *tensor;
    int is_private;
    if (!PyArg_ParseTuple(arguments, "O&p", td_py_to_tensor, &tensor, &is_private)) {
        return NULL;
    }
    td_view view;
    td_status status;
    TD_PY_WITHOUT_GIL(status = (is_private ? td_tensor_map_private : td_tensor_map)(tensor, &view));
    return status == TD_OK ? from_view(view) : td_py_raise(status);
}

static PyObject *map_all(size_t count, td_tensor *const *tensors, td_view *views) {
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_tensors_map_device(count, tensors, views));
    if (status != TD_OK) {
        return td_py_raise(status);
    }
    PyObject *list = PyList_New(0);
    for (size_t i = 0; i < count; i++) {
        if (!list) {
            TD_PY_WITHOUT_GIL(td_view_unmap(&views[i]));
        } else if (!td_py_append(list, from_view(views[i]))) {
            Py_CLEAR(list);
        }
    }
    return list;
}

static PyObject *map_device(PyObject *Py_UNUSED(module), PyObject *tuple) {
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0) {
        return NULL;
    }
    td_tensor **tensors = PyMem_Calloc(count, sizeof *tensors);
    td_view *views = PyMem_Calloc(count, sizeof *views);
    bool is_read = tensors && views;
    if (!is_read) {
        PyErr_NoMemory();
    }
    for (Py_ssize_t i = 0; is_read && i < count; i++) {
        is_read = td_py_to_tensor(PyTuple_GetItem(tuple, i), &tensors[i]);
    }
    PyObject *list = is_read ? map_all(count, tensors, views) : NULL;
    PyMem_Free(tensors);
    PyMem_Free(views);
    return list;
}

/* ---- Arrays ---- */

/* What NumPy expects of __array_struct__, followed by what that points to. */
typedef struct array {
    int two, rank;
    char kind;
    int item_size, flags;
    Py_intptr_t *shape, *strides;
    const void *data;
    PyObject *fields;

    Py_intptr_t sizes[TD_MAX_RANK];
    td_view view;
    bool is_mapped;
} array;

/* NumPy's C_CONTIGUOUS, ALIGNED and NOTSWAPPED, without WRITEABLE. */
enum { READ_ONLY_DENSE = 0x1 | 0x100 | 0x200 };

/* A private view takes one of the 65,000 or so mappings that a process may have, unless it is so
 * small that the library copies it. Once arrays have taken their share, only large ones get more.
 */
enum { SMALLEST_MAPPED = 16 << 10, MOST_MAPPED_ARRAYS = 16384, ALWAYS_MAPPED = 1 << 20 };

static size_t mapped_arrays; /* needs the GIL */

static void destroy_array(array *self) {
    mapped_arrays -= self->is_mapped;
    TD_PY_WITHOUT_GIL(td_view_unmap(&self->view));
    PyMem_Free(self);
}

static void destroy_array_capsule(PyObject *capsule) {
    destroy_array(PyCapsule_GetPointer(capsule, NULL));
}

static PyObject *map_array(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_tensor *tensor;
    int kind, item_size;
    if (!PyArg_ParseTuple(arguments, "O&Ci", td_py_to_tensor, &tensor, &kind, &item_size)) {
        return NULL;
    }
    size_t size = td_tensor_count(tensor) * item_size;
    bool is_mapped = size >= SMALLEST_MAPPED;
    if (is_mapped && size < ALWAYS_MAPPED && mapped_arrays >= MOST_MAPPED_ARRAYS) {
        Py_RETURN_NONE;
    }
    array *self = PyMem_Malloc(sizeof *self);
    if (!self) {
        return PyErr_NoMemory();
    }
    td_view view;
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_tensor_map_private(tensor, &view));
    if (status != TD_OK) {
        PyMem_Free(self);
        return td_py_raise(status);
    }
    *self = (array){2,
                    view.rank,
                    (char)kind,
                    item_size,
                    READ_ONLY_DENSE,
                    self->sizes,
                    .data = view.data,
                    .view = view,
                    .is_mapped = is_mapped};
    for (int i = 0; i < view.rank; i++) {
        self->sizes[i] = view.shape[i];
    }
    mapped_arrays += is_mapped;
    PyObject *capsule = PyCapsule_New(self, NULL, destroy_array_capsule);
    if (!capsule) {
        destroy_array(self);
    }
    return capsule;
}

static PyObject *address_of(PyObject *Py_UNUSED(module), PyObject *value) {
    PyObject *capsule = PyObject_GetAttrString(value, "__array_struct__");
    const char *described = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    PyObject *address =
        described ? PyLong_FromVoidPtr(*(void *const *)(described + offsetof(array, data))) : NULL;
    Py_XDECREF(capsule);
    return address;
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
    return Py_BuildValue("NNi", capsule, PyLong_FromVoidPtr(td_draft_data(draft)),
                         td_draft_gpu(draft));
}

PyMethodDef td_py_tensor_methods[] = {
    {"describe", describe, METH_O},
    {"read_scalar", read_scalar, METH_O},
    {"map", map, METH_VARARGS},
    {"map_array", map_array, METH_VARARGS},
    {"address_of", address_of, METH_O},
    {"map_device", map_device, METH_O},
    {"create_draft", create_draft, METH_VARARGS},
    {0},
};
