/* Graphs. An output's capsule owns nothing, so the package keeps its graph's. */
#include "client/python/native/native.h"

#include <string.h>

static const char graph_name[] = "tensord.graph";
static const char output_name[] = "tensord.output";

static void destroy_graph(PyObject *capsule) {
    td_graph *graph = PyCapsule_GetPointer(capsule, graph_name);
    TD_PY_WITHOUT_GIL(td_graph_destroy(graph));
}

int td_py_to_graph(PyObject *capsule, void *out_graph) {
    td_graph *graph = PyCapsule_GetPointer(capsule, graph_name);
    *(td_graph **)out_graph = graph;
    return graph != NULL;
}

int td_py_to_output(PyObject *capsule, void *out_output) {
    td_output *output = PyCapsule_GetPointer(capsule, output_name);
    *(td_output **)out_output = output;
    return output != NULL;
}

static PyObject *from_output(td_graph *graph, td_output *output) {
    if (output) {
        return PyCapsule_New(output, output_name, NULL);
    }
    td_status status;
    TD_PY_WITHOUT_GIL(status = td_graph_status(graph));
    return td_py_raise(status == TD_OK ? TD_CANCELLED : status); /* it keeps no interrupt */
}

td_output **td_py_read_outputs(PyObject *tuple) {
    td_output **outputs = td_py_allocate_for(tuple, sizeof *outputs);
    for (Py_ssize_t i = 0; outputs && !PyErr_Occurred() && i < PyTuple_Size(tuple); i++) {
        td_py_to_output(PyTuple_GetItem(tuple, i), &outputs[i]);
    }
    return outputs;
}

static PyObject *create_graph(PyObject *Py_UNUSED(module), PyObject *session_capsule) {
    td_session *session;
    td_graph *graph;
    if (!td_py_to_session(session_capsule, &session)) {
        return NULL;
    }
    td_status status = td_graph_create(session, &graph);
    if (status != TD_OK) {
        return td_py_raise(status);
    }
    PyObject *capsule = PyCapsule_New(graph, graph_name, destroy_graph);
    if (!capsule) {
        td_graph_destroy(graph);
    }
    return capsule;
}

/* ---- Nodes ---- */

static PyObject *set_device(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_graph *graph;
    const char *device;
    if (!PyArg_ParseTuple(arguments, "O&z", td_py_to_graph, &graph, &device)) {
        return NULL;
    }
    TD_PY_WITHOUT_GIL(td_graph_set_device(graph, device));
    Py_RETURN_NONE;
}

typedef struct attribute_storage {
    td_py_shape numbers;
    td_spec *specs;     /* to free */
    const char **names; /* likewise */
} attribute_storage;

static int read_names(PyObject *tuple, attribute_storage *storage) {
    storage->names = td_py_allocate_for(tuple, sizeof *storage->names);
    int count = storage->names ? (int)PyTuple_Size(tuple) : 0;
    for (int i = 0; i < count && !PyErr_Occurred(); i++) {
        PyArg_Parse(PyTuple_GetItem(tuple, i), "s", &storage->names[i]);
    }
    return count;
}

/* The attribute borrows from `item` and `storage`. The caller checks for a raised error. */
static td_attribute read_attribute(PyObject *item, attribute_storage *storage) {
    td_py_shape *numbers = &storage->numbers;
    const char *name, *kind, *text;
    PyObject *value;
    if (!PyArg_ParseTuple(item, "ssO", &name, &kind, &value)) {
        return (td_attribute){0};
    }
    if (strcmp(kind, "bool") == 0) {
        return td_attribute_bool(name, value == Py_True);
    }
    if (strcmp(kind, "int") == 0) {
        return td_attribute_int(name, PyLong_AsLongLong(value));
    }
    if (strcmp(kind, "float") == 0) {
        return td_attribute_float(name, PyFloat_AsDouble(value));
    }
    if (strcmp(kind, "dtypes") == 0 || strcmp(kind, "shapes") == 0) {
        storage->specs = td_py_read_specs(value);
        int count = storage->specs ? (int)PyTuple_Size(value) : 0;
        return strcmp(kind, "dtypes") == 0 ? td_attribute_dtypes(name, count, storage->specs)
                                           : td_attribute_shapes(name, count, storage->specs);
    }
    if (strcmp(kind, "functions") == 0 || strcmp(kind, "strings") == 0) {
        int count = read_names(value, storage);
        return strcmp(kind, "strings") == 0 ? td_attribute_strings(name, count, storage->names)
                                            : td_attribute_functions(name, count, storage->names);
    }
    if (value == Py_None) {
        return td_attribute_shape(name, -1, NULL);
    }
    if (PyTuple_Check(value)) {
        td_py_to_shape(value, numbers);
        return strcmp(kind, "shape") == 0 ? td_attribute_shape(name, numbers->rank, numbers->sizes)
                                          : td_attribute_ints(name, numbers->rank, numbers->sizes);
    }
    if (!PyArg_Parse(value, "s", &text)) {
        return (td_attribute){0};
    }
    if (strcmp(kind, "function") == 0) {
        return td_attribute_function(name, text);
    }
    return strcmp(kind, "string") == 0 ? td_attribute_string(name, text)
                                       : td_attribute_dtype(name, td_dtype_from_name(text));
}

static PyObject *apply(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_graph *graph;
    const char *op, *name;
    PyObject *input_tuple, *attribute_tuple, *after_tuple, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "O&ssOOO", td_py_to_graph, &graph, &op, &name, &input_tuple,
                          &attribute_tuple, &after_tuple)) {
        return NULL;
    }
    td_output **inputs = td_py_read_outputs(input_tuple), **after = td_py_read_outputs(after_tuple);
    td_attribute *attributes = td_py_allocate_for(attribute_tuple, sizeof *attributes);
    attribute_storage *storage = td_py_allocate_for(attribute_tuple, sizeof *storage);
    Py_ssize_t count = attributes && storage ? PyTuple_Size(attribute_tuple) : 0;
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        attributes[i] = read_attribute(PyTuple_GetItem(attribute_tuple, i), &storage[i]);
    }
    if (!PyErr_Occurred()) {
        size_t input_count = PyTuple_Size(input_tuple), after_count = PyTuple_Size(after_tuple);
        td_output *node;
        TD_PY_WITHOUT_GIL(node = td_apply_after(graph, op, name, input_count, inputs, count,
                                                attributes, after_count, after));
        result = from_output(graph, node);
    }
    PyMem_Free(inputs);
    PyMem_Free(after);
    PyMem_Free(attributes);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyMem_Free(storage[i].specs);
        PyMem_Free(storage[i].names);
    }
    PyMem_Free(storage);
    return result;
}

static PyObject *constant(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_graph *graph;
    PyObject *value;
    td_py_shape shape;
    td_input input;
    if (!PyArg_ParseTuple(arguments, "O&O", td_py_to_graph, &graph, &value) ||
        !td_py_input(value, &shape, &input)) {
        return NULL;
    }
    td_output *output;
    TD_PY_WITHOUT_GIL(output = td_constant(graph, input));
    return from_output(graph, output);
}

static PyObject *output_at(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_graph *graph;
    td_output *output;
    int index;
    if (!PyArg_ParseTuple(arguments, "O&O&i", td_py_to_graph, &graph, td_py_to_output, &output,
                          &index)) {
        return NULL;
    }
    TD_PY_WITHOUT_GIL(output = td_output_at(output, index));
    return from_output(graph, output);
}

static PyObject *define_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_graph *graph;
    const char *name;
    PyObject *input_tuple, *result_tuple, *target_tuple, *none = NULL;
    if (!PyArg_ParseTuple(arguments, "O&sOOO", td_py_to_graph, &graph, &name, &input_tuple,
                          &result_tuple, &target_tuple)) {
        return NULL;
    }
    td_output **inputs = td_py_read_outputs(input_tuple),
              **results = td_py_read_outputs(result_tuple);
    td_output **targets = td_py_read_outputs(target_tuple);
    if (!PyErr_Occurred()) {
        size_t input_count = PyTuple_Size(input_tuple), result_count = PyTuple_Size(result_tuple);
        size_t target_count = PyTuple_Size(target_tuple);
        td_status status;
        TD_PY_WITHOUT_GIL(status =
                              td_define_function(graph, name, input_count, inputs, result_count,
                                                 results, target_count, targets));
        none = status == TD_OK ? Py_NewRef(Py_None) : td_py_raise(status);
    }
    PyMem_Free(inputs);
    PyMem_Free(results);
    PyMem_Free(targets);
    return none;
}

static PyObject *gradients(PyObject *Py_UNUSED(module), PyObject *arguments) {
    td_output *y;
    PyObject *x_tuple, *list = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O", td_py_to_output, &y, &x_tuple)) {
        return NULL;
    }
    td_output **xs = td_py_read_outputs(x_tuple),
              **found = td_py_allocate_for(x_tuple, sizeof *found);
    if (found) {
        size_t count = PyTuple_Size(x_tuple);
        td_status status;
        TD_PY_WITHOUT_GIL(status = td_gradients(y, count, xs, found));
        list = status == TD_OK ? PyList_New(0) : td_py_raise(status);
        for (size_t i = 0; list && i < count; i++) {
            if (!td_py_append(list, PyCapsule_New(found[i], output_name, NULL))) {
                Py_CLEAR(list);
            }
        }
    }
    PyMem_Free(xs);
    PyMem_Free(found);
    return list;
}

PyMethodDef td_py_graph_methods[] = {
    {"create_graph", create_graph, METH_O}, {"set_device", set_device, METH_VARARGS},
    {"apply", apply, METH_VARARGS},         {"constant", constant, METH_VARARGS},
    {"output_at", output_at, METH_VARARGS}, {"define_function", define_function, METH_VARARGS},
    {"gradients", gradients, METH_VARARGS}, {0},
};
