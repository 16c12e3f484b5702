/* Runs, whole and partial. */
#include "client/python/native/native.h"

#include <stdlib.h>

static const char partial_name[] = "tensord.partial_run";

static PyObject *run_step(td_graph *graph, const td_step *step, td_tensor **results) {
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_run(graph, step, results));
    return status == TD_OK ? td_py_from_tensors(step->fetch_count, results) : td_py_raise(status);
}

static bool read_feeds(PyObject *pairs, td_feed *feeds, td_py_shape *shapes) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(pairs); i++) {
        PyObject *value;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "O&O", td_py_to_output, &feeds[i].output,
                              &value) ||
            !td_py_input(value, &shapes[i], &feeds[i].value)) {
            return false;
        }
    }
    return true;
}

static PyObject *trace_json(const td_trace *trace) {
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    if (!file) {
        return PyErr_NoMemory();
    }
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_trace_write_json(trace, file));
    fclose(file);
    PyObject *json =
        status == TD_OK ? PyBytes_FromStringAndSize(text, (Py_ssize_t)size) : td_py_raise(status);
    free(text);
    return json;
}

/* Takes over `list`, which is NULL if the run failed. With no trace the JSON is empty. */
static PyObject *pair_with_trace(PyObject *list, const td_trace *trace) {
    if (!list) {
        return NULL;
    }
    return Py_BuildValue("NN", list, trace ? trace_json(trace) : PyBytes_FromString(""));
}

static int to_optional_partial(PyObject *capsule, void *out_partial) {
    td_partial_run *partial =
        capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, partial_name);
    *(td_partial_run **)out_partial = partial;
    return partial || capsule == Py_None;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_graph *graph;
    PyObject *pairs, *fetch_tuple, *target_tuple, *list = NULL;
    double timeout;
    td_partial_run *partial;
    int is_traced;
    if (!PyArg_ParseTuple(arguments, "O&OOOdO&p", td_py_to_graph, &graph, &pairs, &fetch_tuple,
                          &target_tuple, &timeout, to_optional_partial, &partial, &is_traced)) {
        return NULL;
    }
    td_output **fetches = td_py_read_outputs(fetch_tuple),
              **targets = td_py_read_outputs(target_tuple);
    td_feed *feeds = td_py_allocate_for(pairs, sizeof *feeds);
    td_py_shape *shapes = td_py_allocate_for(pairs, sizeof *shapes);
    td_tensor **results = td_py_allocate_for(fetch_tuple, sizeof *results);
    td_trace *trace = NULL;
    if (feeds && shapes && results && read_feeds(pairs, feeds, shapes)) {
        list = run_step(graph,
                        TD_STEP(.feed_count = PyTuple_Size(pairs), .feeds = feeds,
                                .fetch_count = PyTuple_Size(fetch_tuple), .fetches = fetches,
                                .target_count = PyTuple_Size(target_tuple), .targets = targets,
                                .timeout = timeout, .partial = partial,
                                .out_trace = is_traced ? &trace : NULL),
                        results);
    }
    PyObject *pair = pair_with_trace(list, trace);
    td_trace_destroy(trace);
    PyMem_Free(fetches);
    PyMem_Free(targets);
    PyMem_Free(feeds);
    PyMem_Free(shapes);
    PyMem_Free(results);
    return pair;
}

static bool read_values(PyObject *keys, PyObject *values, td_feed *feeds, td_py_shape *shapes) {
    Py_ssize_t count = PyTuple_Size(keys);
    if (count < 0 || count > TD_PY_MOST_PLAIN_FEEDS || PyList_Size(values) != count) {
        PyErr_SetString(PyExc_ValueError, "a plain run needs a few keys, and a value for each");
        return false;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!td_py_to_output(PyTuple_GetItem(keys, i), &feeds[i].output) ||
            !td_py_input(PyList_GetItem(values, i), &shapes[i], &feeds[i].value)) {
            return false;
        }
    }
    return true;
}

/* Parsing a format and allocating lists would take longer than a tiny run does. */
static PyObject *run_plain(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                           Py_ssize_t count) {
    enum { GRAPH, KEYS, VALUES, WANTED, IS_FETCH, TIMEOUT, COUNT };
    if (count != COUNT) {
        return PyErr_Format(PyExc_TypeError, "run_plain takes %d arguments", COUNT);
    }
    td_graph *graph;
    td_output *wanted;
    td_feed feeds[TD_PY_MOST_PLAIN_FEEDS];
    td_py_shape shapes[TD_PY_MOST_PLAIN_FEEDS];
    double timeout = PyFloat_AsDouble(arguments[TIMEOUT]);
    if (PyErr_Occurred() || !td_py_to_graph(arguments[GRAPH], &graph) ||
        !td_py_to_output(arguments[WANTED], &wanted) ||
        !read_values(arguments[KEYS], arguments[VALUES], feeds, shapes)) {
        return NULL;
    }
    bool is_fetch = arguments[IS_FETCH] == Py_True;
    const td_step *step =
        TD_STEP(.feed_count = PyTuple_Size(arguments[KEYS]), .feeds = feeds,
                .fetch_count = is_fetch, .fetches = &wanted, .target_count = !is_fetch,
                .targets = &wanted, .timeout = timeout);
    td_tensor *result;
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_run(graph, step, &result));
    if (status != TD_OK) {
        return td_py_raise(status);
    }
    return is_fetch ? td_py_from_tensor(result) : Py_NewRef(Py_None);
}

static void destroy_partial(PyObject *capsule) {
    td_partial_run *partial = PyCapsule_GetPointer(capsule, partial_name);
    TD_PY_WITHOUT_GIL(td_partial_run_destroy(partial));
}

static PyObject *from_partial(td_partial_run *partial) {
    PyObject *capsule = PyCapsule_New(partial, partial_name, destroy_partial);
    if (!capsule) {
        td_partial_run_destroy(partial);
    }
    return capsule;
}

static PyObject *create_partial_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_graph *graph;
    PyObject *feed_tuple, *fetch_tuple, *target_tuple, *capsule = NULL;
    if (!PyArg_ParseTuple(arguments, "O&OOO", td_py_to_graph, &graph, &feed_tuple, &fetch_tuple,
                          &target_tuple)) {
        return NULL;
    }
    td_output **feeds = td_py_read_outputs(feed_tuple), **fetches = td_py_read_outputs(fetch_tuple);
    td_output **targets = td_py_read_outputs(target_tuple);
    if (!PyErr_Occurred()) {
        size_t feed_count = PyTuple_Size(feed_tuple), fetch_count = PyTuple_Size(fetch_tuple);
        size_t target_count = PyTuple_Size(target_tuple);
        td_partial_run *partial;
        td_status status;
        TD_PY_WITHOUT_GIL(status = td_partial_run_create(graph, feed_count, feeds, fetch_count,
                                                         fetches, target_count, targets, &partial));
        capsule = status == TD_OK ? from_partial(partial) : td_py_raise(status);
    }
    PyMem_Free(feeds);
    PyMem_Free(fetches);
    PyMem_Free(targets);
    return capsule;
}

PyMethodDef td_py_run_methods[] = {
    {"create_partial_run", create_partial_run, METH_VARARGS},
    {"run", run, METH_VARARGS},
    {"run_plain", (PyCFunction)(void (*)(void))run_plain, METH_FASTCALL},
    {0},
};
