/* Sessions, and the calls that store, find and delete tensors and bundles. */
#include "client/python/native/native.h"

static const char session_name[] = "tensord.session";

/* The session is retained until the capsule goes, since one thread may disconnect while another is
 * entering a call. */
typedef struct connection {
    td_session *session;
    bool is_disconnected;
} connection;

static void end_connection(connection *self) {
    if (!self->is_disconnected) {
        self->is_disconnected = true;
        TD_PY_WITHOUT_GIL(td_disconnect(self->session));
    }
}

static void destroy_connection(connection *self) {
    end_connection(self);
    td_session_release(self->session);
    PyMem_Free(self);
}

static void destroy_capsule(PyObject *capsule) {
    destroy_connection(PyCapsule_GetPointer(capsule, session_name));
}

int td_py_to_session(PyObject *capsule, void *out_session) {
    const connection *self = PyCapsule_GetPointer(capsule, session_name);
    if (self) {
        *(td_session **)out_session = self->session;
    }
    return self != NULL;
}

static PyObject *connect_session(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *address;
    td_connect_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "zzzz", &address, &options.token, &options.token_file,
                          &options.ca_file)) {
        return NULL;
    }
    connection *self = PyMem_Calloc(1, sizeof *self);
    if (!self) {
        return PyErr_NoMemory();
    }
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_connect_with(address, &options, &self->session));
    td_session_retain(self->session);
    PyObject *capsule =
        status == TD_OK ? PyCapsule_New(self, session_name, destroy_capsule) : td_py_raise(status);
    if (!capsule) {
        destroy_connection(self);
    }
    return capsule;
}

static PyObject *disconnect(PyObject *Py_UNUSED(module), PyObject *capsule) {
    connection *self = PyCapsule_GetPointer(capsule, session_name);
    if (!self) {
        return NULL;
    }
    end_connection(self);
    Py_RETURN_NONE;
}

static PyObject *daemon_id(PyObject *Py_UNUSED(module), PyObject *capsule) {
    td_session *session;
    return td_py_to_session(capsule, &session) ? PyLong_FromUnsignedLongLong(td_daemon_id(session))
                                               : NULL;
}

static PyObject *flush(PyObject *Py_UNUSED(module), PyObject *capsule) {
    td_session *session;
    if (!td_py_to_session(capsule, &session)) {
        return NULL;
    }
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_flush(session));
    return status == TD_OK ? Py_NewRef(Py_None) : td_py_raise(status);
}

/* ---- Tensors ---- */

static PyObject *put(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_session *session;
    PyObject *value;
    td_put_options options = {.size = sizeof options};
    td_py_shape shape;
    td_input input;
    if (!PyArg_ParseTuple(arguments, "O&Ozzd", td_py_to_session, &session, &value, &options.name,
                          &options.device, &options.ttl) ||
        !td_py_input(value, &shape, &input)) {
        return NULL;
    }
    td_tensor *tensor;
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_put(session, input, &options, &tensor));
    return status == TD_OK ? td_py_from_tensor(tensor) : td_py_raise(status);
}

static PyObject *get(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_session *session;
    const char *handle;
    if (!PyArg_ParseTuple(arguments, "O&s", td_py_to_session, &session, &handle)) {
        return NULL;
    }
    td_tensor *tensor;
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_get_session_tensor(session, handle, &tensor));
    return status == TD_OK ? td_py_from_tensor(tensor) : td_py_raise(status);
}

static PyObject *delete_handle(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_session *session;
    const char *handle;
    if (!PyArg_ParseTuple(arguments, "O&s", td_py_to_session, &session, &handle)) {
        return NULL;
    }
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_delete(session, handle));
    return status == TD_OK ? Py_NewRef(Py_None) : td_py_raise(status);
}

/* ---- Bundles ---- */

static bool read_members(PyObject *pairs, Py_ssize_t count, td_member *members,
                         td_py_shape *shapes) {
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *value;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "sO", &members[i].key, &value) ||
            !td_py_input(value, &shapes[i], &members[i].value)) {
            return false;
        }
    }
    return true;
}

static PyObject *publish(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_session *session;
    const char *name;
    PyObject *pairs, *result = NULL;
    td_publish_options options = {.size = sizeof options};
    int conditional;
    long long expected_version;
    if (!PyArg_ParseTuple(arguments, "O&sO!dpLz", td_py_to_session, &session, &name, &PyTuple_Type,
                          &pairs, &options.ttl, &conditional, &expected_version, &options.device)) {
        return NULL;
    }
    options.conditional = conditional;
    options.expected_version = expected_version;
    Py_ssize_t count = PyTuple_Size(pairs);
    td_member *members = PyMem_Calloc(count, sizeof *members);
    td_py_shape *shapes = PyMem_Calloc(count, sizeof *shapes);
    if (!members || !shapes) {
        PyErr_NoMemory();
    } else if (read_members(pairs, count, members, shapes)) {
        uint64_t version;
        td_status status;
        TD_PY_WITHOUT_GIL(status = td_publish(session, name, count, members, &options, &version));
        result = status == TD_OK ? PyLong_FromUnsignedLongLong(version) : td_py_raise(status);
    }
    PyMem_Free(members);
    PyMem_Free(shapes);
    return result;
}

/* Takes over `bundle`. */
static PyObject *from_bundle(td_bundle *bundle) {
    unsigned long long version = td_bundle_version(bundle);
    PyObject *members = PyList_New(0);
    for (size_t i = 0; members && i < td_bundle_count(bundle); i++) {
        PyObject *tensor = td_py_from_tensor(td_tensor_retain(td_bundle_tensor(bundle, i)));
        if (!td_py_append(members, Py_BuildValue("sN", td_bundle_key(bundle, i), tensor))) {
            Py_CLEAR(members);
        }
    }
    td_bundle_destroy(bundle);
    return Py_BuildValue("KN", version, members);
}

static PyObject *get_bundle(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_session *session;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&s", td_py_to_session, &session, &name)) {
        return NULL;
    }
    td_bundle *bundle;
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_get_bundle(session, name, &bundle));
    return status == TD_OK ? from_bundle(bundle) : td_py_raise(status);
}

static PyObject *wait_bundle(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_session *session;
    const char *name;
    long long newer_than;
    double timeout;
    if (!PyArg_ParseTuple(arguments, "O&sLd", td_py_to_session, &session, &name, &newer_than,
                          &timeout)) {
        return NULL;
    }
    td_bundle *bundle;
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_wait_bundle(session, name, newer_than, timeout, &bundle));
    return status == TD_OK ? from_bundle(bundle) : td_py_raise(status);
}

static PyObject *pull_all(td_session *session, const char *peer, size_t count,
                          const char *const *handles, double timeout) {
    td_tensor **tensors = PyMem_Calloc(count, sizeof *tensors);
    if (!tensors) {
        return PyErr_NoMemory();
    }
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_pull_tensors(session, peer, count, handles, timeout, tensors));
    PyObject *list = status == TD_OK ? td_py_from_tensors(count, tensors) : td_py_raise(status);
    PyMem_Free(tensors);
    return list;
}

static PyObject *pull(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_session *session;
    const char *peer;
    PyObject *tuple;
    double timeout;
    if (!PyArg_ParseTuple(arguments, "O&sO!d", td_py_to_session, &session, &peer, &PyTuple_Type,
                          &tuple, &timeout)) {
        return NULL;
    }
    Py_ssize_t count = PyTuple_Size(tuple);
    const char **handles = PyMem_Calloc(count, sizeof *handles);
    if (!handles) {
        return PyErr_NoMemory();
    }
    bool is_read = true;
    for (Py_ssize_t i = 0; is_read && i < count; i++) {
        is_read = PyArg_Parse(PyTuple_GetItem(tuple, i), "s", &handles[i]);
    }
    PyObject *list = is_read ? pull_all(session, peer, count, handles, timeout) : NULL;
    PyMem_Free(handles);
    return list;
}

static PyObject *pull_bundle(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_session *session;
    const char *peer, *name;
    long long version;
    double timeout;
    if (!PyArg_ParseTuple(arguments, "O&ssLd", td_py_to_session, &session, &peer, &name, &version,
                          &timeout)) {
        return NULL;
    }
    td_bundle *bundle;
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_pull_bundle(session, peer, name, version, timeout, &bundle));
    return status == TD_OK ? from_bundle(bundle) : td_py_raise(status);
}

PyMethodDef td_py_session_methods[] = {
    {"connect", connect_session, METH_VARARGS},
    {"disconnect", disconnect, METH_O},
    {"daemon_id", daemon_id, METH_O},
    {"flush", flush, METH_O},
    {"put", put, METH_VARARGS},
    {"get", get, METH_VARARGS},
    {"delete", delete_handle, METH_VARARGS},
    {"publish", publish, METH_VARARGS},
    {"get_bundle", get_bundle, METH_VARARGS},
    {"wait_bundle", wait_bundle, METH_VARARGS},
    {"pull", pull, METH_VARARGS},
    {"pull_bundle", pull_bundle, METH_VARARGS},
    {0},
};
