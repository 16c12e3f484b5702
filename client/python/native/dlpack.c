/* DLPack capsules, made and read. The structures are those of its specification, version 1. */
#include "client/python/native/native.h"

enum { DL_MAJOR = 1, DL_MINOR = 1, DL_READ_ONLY = 1, DL_IS_COPIED = 2 };

static const char legacy_name[] = "dltensor";
static const char versioned_name[] = "dltensor_versioned";

typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_legacy {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_legacy *);
} dl_legacy;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

/* ---- Exporting ---- */

/* The capsule points at one of the two headers, and the context of each is the whole. */
typedef struct loan {
    dl_legacy legacy;
    dl_versioned versioned;
    PyObject *owner;
    int64_t sizes_then_strides[];
} loan;

/* A consumer may call this from any thread, and after the interpreter has ended. */
static void end_loan(loan *self) {
    if (Py_IsInitialized()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF(self->owner);
        PyGILState_Release(gil);
    }
    free(self);
}

static void delete_legacy(dl_legacy *header) {
    end_loan(header->context);
}

static void delete_versioned(dl_versioned *header) {
    end_loan(header->context);
}

/* A consumer renames the capsule when it takes the loan over. */
static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, legacy_name)) {
        delete_legacy(PyCapsule_GetPointer(capsule, legacy_name));
    } else if (PyCapsule_IsValid(capsule, versioned_name)) {
        delete_versioned(PyCapsule_GetPointer(capsule, versioned_name));
    }
}

static void lay_out(dl_tensor *tensor, const td_py_shape *shape, int64_t *storage) {
    tensor->rank = shape->rank;
    tensor->shape = storage;
    tensor->strides = storage + shape->rank;
    uint64_t count = 1;
    for (int i = shape->rank; i-- > 0;) {
        tensor->shape[i] = shape->sizes[i];
        tensor->strides[i] = (int64_t)count;
        if (shape->sizes[i] == 0) {
            tensor->data = NULL;
        } else {
            count *= shape->sizes[i];
        }
    }
}

static PyObject *export_dlpack(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *owner;
    unsigned long long address;
    dl_tensor tensor = {.lanes = 1};
    td_py_shape shape;
    int is_versioned, is_read_only, is_copied;
    if (!PyArg_ParseTuple(arguments, "OK(ii)(bb)O&ppp", &owner, &address, &tensor.device_type,
                          &tensor.device_id, &tensor.code, &tensor.bits, td_py_to_shape, &shape,
                          &is_versioned, &is_read_only, &is_copied)) {
        return NULL;
    }
    loan *self = malloc(sizeof *self + sizeof(int64_t) * 2 * shape.rank);
    if (!self) {
        return PyErr_NoMemory();
    }
    tensor.data = (void *)(uintptr_t)address;
    lay_out(&tensor, &shape, self->sizes_then_strides);
    uint64_t flags = (is_read_only ? DL_READ_ONLY : 0) | (is_copied ? DL_IS_COPIED : 0);
    self->legacy = (dl_legacy){tensor, self, delete_legacy};
    self->versioned = (dl_versioned){DL_MAJOR, DL_MINOR, self, delete_versioned, flags, tensor};
    self->owner = Py_NewRef(owner);
    PyObject *capsule = is_versioned
                            ? PyCapsule_New(&self->versioned, versioned_name, destroy_capsule)
                            : PyCapsule_New(&self->legacy, legacy_name, destroy_capsule);
    if (!capsule) {
        end_loan(self);
    }
    return capsule;
}

/* ---- Reading ---- */

static const dl_tensor *tensor_in(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, legacy_name)) {
        return &((const dl_legacy *)PyCapsule_GetPointer(capsule, legacy_name))->tensor;
    }
    if (PyCapsule_IsValid(capsule, versioned_name)) {
        const dl_versioned *header = PyCapsule_GetPointer(capsule, versioned_name);
        return header->major == DL_MAJOR ? &header->tensor : NULL;
    }
    return NULL;
}

/* The capsule is left unused, so it keeps the memory and its own destructor gives it back. */
static PyObject *read_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const dl_tensor *tensor = tensor_in(capsule);
    if (!tensor) {
        PyErr_SetString(PyExc_BufferError, "__dlpack__ gave no unused capsule of DLPack 0 or 1");
        return NULL;
    }
    PyObject *strides =
        tensor->strides ? td_py_tuple(tensor->rank, tensor->strides) : Py_NewRef(Py_None);
    if (!strides) {
        return NULL;
    }
    return Py_BuildValue("Ki(ii)iNN",
                         (unsigned long long)(uintptr_t)tensor->data + tensor->byte_offset,
                         tensor->device_type, tensor->code, tensor->bits, tensor->lanes,
                         td_py_tuple(tensor->rank, tensor->shape), strides);
}

PyMethodDef td_py_dlpack_methods[] = {
    {"export_dlpack", export_dlpack, METH_VARARGS},
    {"read_dlpack", read_dlpack, METH_O},
    {0},
};
