/* The daemon's entries, counters and ops, as lists of tuples. */
#include "client/python/native/native.h"

static td_status add_entry(void *list, const td_entry_info *entry) {
    PyGILState_STATE gil = PyGILState_Ensure();
    const char *dtype = entry->dtype == TD_NO_DTYPE ? NULL : td_dtype_name(entry->dtype);
    PyObject *shape = entry->rank < 0 ? Py_NewRef(Py_None) : td_py_tuple(entry->rank, entry->shape);
    bool is_added = td_py_append(
        list,
        Py_BuildValue("ssszNKsddKKK", entry->kind, entry->name, entry->handle, dtype, shape,
                      (unsigned long long)entry->bytes, entry->device, entry->age, entry->ttl,
                      (unsigned long long)entry->version, (unsigned long long)entry->item_count,
                      (unsigned long long)entry->waiter_count));
    PyGILState_Release(gil);
    return is_added ? TD_OK : TD_CANCELLED;
}

static td_status add_stat(void *list, const char *name, uint64_t value) {
    PyGILState_STATE gil = PyGILState_Ensure();
    bool is_added = td_py_append(list, Py_BuildValue("sK", name, (unsigned long long)value));
    PyGILState_Release(gil);
    return is_added ? TD_OK : TD_CANCELLED;
}

static td_status add_op(void *list, const td_op_info *op) {
    PyGILState_STATE gil = PyGILState_Ensure();
    bool is_added = td_py_append(
        list, Py_BuildValue("ssss", op->name, op->inputs, op->outputs, op->attributes));
    PyGILState_Release(gil);
    return is_added ? TD_OK : TD_CANCELLED;
}

static td_status walk_ops(td_session *session, PyObject *list) {
    return td_list_ops(session, add_op, list);
}

static td_status walk_entries(td_session *session, PyObject *list) {
    return td_list_entries(session, add_entry, list);
}

static td_status walk_stats(td_session *session, PyObject *list) {
    return td_list_stats(session, add_stat, list);
}

static PyObject *collect(PyObject *capsule, td_status walk(td_session *, PyObject *)) {
    td_session *session;
    if (!td_py_to_session(capsule, &session)) {
        return NULL;
    }
    PyObject *list = PyList_New(0);
    if (!list) {
        return NULL;
    }
    td_status status;
    TD_PY_WITHOUT_GIL(status = walk(session, list));
    if (status == TD_OK) {
        return list;
    }
    Py_DECREF(list);
    return td_py_raise(status);
}

static PyObject *list_entries(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return collect(capsule, walk_entries);
}

static PyObject *list_stats(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return collect(capsule, walk_stats);
}

static PyObject *list_ops(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return collect(capsule, walk_ops);
}

static td_status keep_snapshot(void *kept, const td_snapshot_info *snapshot) {
    *(td_snapshot_info *)kept = *snapshot;
    return TD_OK;
}

static PyObject *save_snapshot(PyObject *Py_UNUSED(module), PyObject *capsule) {
    td_session *session;
    if (!td_py_to_session(capsule, &session)) {
        return NULL;
    }
    td_snapshot_info saved = {0};
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_save_snapshot(session, keep_snapshot, &saved));
    if (status != TD_OK) {
        return td_py_raise(status);
    }
    return Py_BuildValue("KKKK", (unsigned long long)saved.number,
                         (unsigned long long)saved.object_count, (unsigned long long)saved.bytes,
                         (unsigned long long)saved.bytes_written);
}

PyMethodDef td_py_inspect_methods[] = {
    {"list_entries", list_entries, METH_O},
    {"list_stats", list_stats, METH_O},
    {"list_ops", list_ops, METH_O},
    {"save_snapshot", save_snapshot, METH_O},
    {0},
};
