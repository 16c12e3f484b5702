/* Tables, accumulators, queues and barriers. */
#include "client/python/native/native.h"

#include <string.h>

static const char shared_name[] = "tensord.shared";

static void destroy_shared(PyObject *capsule) {
    td_shared *shared = PyCapsule_GetPointer(capsule, shared_name);
    TD_PY_WITHOUT_GIL(td_shared_destroy(shared));
}

static int to_shared(PyObject *capsule, void *out_shared) {
    td_shared *shared = PyCapsule_GetPointer(capsule, shared_name);
    *(td_shared **)out_shared = shared;
    return shared != NULL;
}

/* ---- Opening ---- */

/* What the four have in common. */
typedef struct opening {
    td_session *session;
    const char *name;
    size_t count;
    td_spec *specs;
    td_status status;
    td_shared *shared;
} opening;

/* A converter that PyArg_ParseTuple calls again, with NULL, if a later one fails. */
static int to_specs(PyObject *tuple, void *out_opening) {
    opening *self = out_opening;
    if (!tuple) {
        PyMem_Free(self->specs);
        return 0;
    }
    self->specs = td_py_read_specs(tuple);
    self->count = self->specs ? PyTuple_Size(tuple) : 0;
    return self->specs ? Py_CLEANUP_SUPPORTED : 0;
}

#define OPENING(self) td_py_to_session, &(self).session, &(self).name, to_specs, &(self)

static PyObject *conclude(opening *self) {
    PyMem_Free(self->specs);
    if (self->status != TD_OK) {
        return td_py_raise(self->status);
    }
    PyObject *capsule = PyCapsule_New(self->shared, shared_name, destroy_shared);
    if (!capsule) {
        td_shared_destroy(self->shared);
    }
    return capsule;
}

static PyObject *open_table(PyObject *Py_UNUSED(module), PyObject *arguments) {
    opening self;
    PyObject *missing;
    if (!PyArg_ParseTuple(arguments, "O&sO&O", OPENING(self), &missing)) {
        return NULL;
    }
    td_table_options options = {.size = sizeof options};
    td_py_shape shape;
    if (missing != Py_None && !td_py_input(missing, &shape, &options.default_value)) {
        PyMem_Free(self.specs);
        return NULL;
    }
    if (self.count == 2) {
        options.key = self.specs[0].dtype;
        options.value = self.specs[1];
    }
    TD_PY_WITHOUT_GIL(self.status = td_table_open(self.session, self.name, &options, &self.shared));
    return conclude(&self);
}

static PyObject *open_accumulator(PyObject *Py_UNUSED(module), PyObject *arguments) {
    opening self;
    int sparse, sum;
    if (!PyArg_ParseTuple(arguments, "O&sO&pp", OPENING(self), &sparse, &sum)) {
        return NULL;
    }
    const td_accumulator_options *options =
        self.count ? TD_ACCUMULATOR_OPTIONS(.gradient = *self.specs, .sparse = sparse, .sum = sum)
                   : NULL;
    TD_PY_WITHOUT_GIL(self.status =
                          td_accumulator_open(self.session, self.name, options, &self.shared));
    return conclude(&self);
}

static PyObject *open_queue(PyObject *Py_UNUSED(module), PyObject *arguments) {
    opening self;
    long long capacity, reserve, seed;
    int pad, shuffle;
    if (!PyArg_ParseTuple(arguments, "O&sO&LppLL", OPENING(self), &capacity, &pad, &shuffle,
                          &reserve, &seed)) {
        return NULL;
    }
    const td_queue_options *options =
        TD_QUEUE_OPTIONS(.component_count = self.count, .components = self.specs,
                         .capacity = capacity, .pad = pad, .shuffle = shuffle, .reserve = reserve,
                         .seed = seed);
    TD_PY_WITHOUT_GIL(self.status = td_queue_open(self.session, self.name,
                                                  self.count ? options : NULL, &self.shared));
    return conclude(&self);
}

static PyObject *open_barrier(PyObject *Py_UNUSED(module), PyObject *arguments) {
    opening self;
    if (!PyArg_ParseTuple(arguments, "O&sO&", OPENING(self))) {
        return NULL;
    }
    const td_barrier_options *options =
        TD_BARRIER_OPTIONS(.component_count = self.count, .components = self.specs);
    TD_PY_WITHOUT_GIL(self.status = td_barrier_open(self.session, self.name,
                                                    self.count ? options : NULL, &self.shared));
    return conclude(&self);
}

static PyObject *describe_shared(PyObject *Py_UNUSED(module), PyObject *capsule) {
    td_shared *shared;
    if (!to_shared(capsule, &shared)) {
        return NULL;
    }
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < td_shared_component_count(shared); i++) {
        const td_spec *spec = &td_shared_components(shared)[i];
        PyObject *shape =
            spec->rank < 0 ? Py_NewRef(Py_None) : td_py_tuple(spec->rank, spec->shape);
        if (!td_py_append(list, Py_BuildValue("sN", td_dtype_name(spec->dtype), shape))) {
            Py_CLEAR(list);
        }
    }
    return Py_BuildValue("sN", td_shared_kind(shared), list);
}

/* ---- Calls ---- */

/* The arguments and results of any call. */
typedef struct call {
    td_shared *shared;
    size_t width; /* the number of components */
    size_t input_count;
    td_input *inputs;
    long long number; /* a step, a count, or a component's position */
    int flag;
    double timeout;
    td_tensor **results; /* NULL from the last on */
    int64_t integer;
} call;

/* A verb's name, the inputs that it reads if that is fixed, and what it does with `c`. */
#define VERBS(X)                                                                                   \
    X(size, 0, td_shared_size(c->shared, &c->integer))                                             \
    X(close, 0, td_shared_close(c->shared, c->flag))                                               \
    X(table_insert, 2, td_table_insert(c->shared, c->inputs[0], c->inputs[1]))                     \
    X(table_lookup, 1, td_table_lookup(c->shared, c->inputs[0], c->results))                       \
    X(table_remove, 1, td_table_remove(c->shared, c->inputs[0]))                                   \
    X(table_export, 0, td_table_export(c->shared, c->results, c->results + 1))                     \
    X(table_import, 2, td_table_import(c->shared, c->inputs[0], c->inputs[1]))                     \
    X(apply, 1, td_accumulator_apply(c->shared, c->inputs[0], c->number))                          \
    X(apply_sparse, 2,                                                                             \
      td_accumulator_apply_sparse(c->shared, c->inputs[0], c->inputs[1], c->number))               \
    X(take_gradient, 0,                                                                            \
      td_accumulator_take(c->shared, c->number, c->timeout, c->results, &c->integer))              \
    X(take_sparse, 0,                                                                              \
      td_accumulator_take_sparse(c->shared, c->number, c->timeout, c->results, c->results + 1,     \
                                 &c->integer))                                                     \
    X(set_step, 0, td_accumulator_set_step(c->shared, c->number))                                  \
    X(put, 0, td_queue_put(c->shared, c->input_count, c->inputs, c->timeout))                      \
    X(put_many, 0, td_queue_put_many(c->shared, c->input_count, c->inputs, c->timeout))            \
    X(take, 0, td_queue_take(c->shared, c->timeout, c->width, c->results))                         \
    X(take_many, 0,                                                                                \
      td_queue_take_many(c->shared, c->number, c->flag, c->timeout, c->width, c->results))         \
    X(barrier_insert, 2, td_barrier_insert(c->shared, c->number, c->inputs[0], c->inputs[1]))      \
    X(barrier_take, 0,                                                                             \
      td_barrier_take(c->shared, c->number, c->flag, c->timeout, c->results, c->width,             \
                      c->results + 1))                                                             \
    X(incomplete_size, 0, td_barrier_incomplete_size(c->shared, &c->integer))

#define DEFINE_VERB(name, least_inputs, expression)                                                \
    static td_status do_##name(call *c) {                                                          \
        return expression;                                                                         \
    }
VERBS(DEFINE_VERB)

typedef struct verb {
    const char *name;
    size_t least_inputs;
    td_status (*perform)(call *c);
} verb;

#define LIST_VERB(name, least_inputs, expression) {#name, least_inputs, do_##name},
static const verb verbs[] = {VERBS(LIST_VERB)};

static const verb *find_verb(const char *name, size_t input_count) {
    for (size_t i = 0; i < sizeof verbs / sizeof *verbs; i++) {
        if (strcmp(verbs[i].name, name) == 0 && input_count >= verbs[i].least_inputs) {
            return &verbs[i];
        }
    }
    PyErr_Format(PyExc_ValueError, "no verb %s takes %zu inputs", name, input_count);
    return NULL;
}

static bool perform(const verb *chosen, call *c, PyObject *values, td_py_shape *shapes,
                    PyObject *replies) {
    for (size_t i = 0; i < c->input_count; i++) {
        if (!td_py_input(PyTuple_GetItem(values, (Py_ssize_t)i), &shapes[i], &c->inputs[i])) {
            return false;
        }
    }
    td_status status;
    TD_PY_WITHOUT_GIL(status = chosen->perform(c));
    if (status != TD_OK) {
        td_py_raise(status);
        return false;
    }
    size_t count = 0;
    while (c->results[count]) {
        count++;
    }
    return td_py_append(
        replies, Py_BuildValue("NL", td_py_from_tensors(count, c->results), (long long)c->integer));
}

static PyObject *call_shared(PyObject *Py_UNUSED(module), PyObject *arguments) {
    call c = {0};
    const char *name;
    PyObject *values, *replies;
    if (!PyArg_ParseTuple(arguments, "O&sO!LpdO!", to_shared, &c.shared, &name, &PyTuple_Type,
                          &values, &c.number, &c.flag, &c.timeout, &PyList_Type, &replies)) {
        return NULL;
    }
    c.width = td_shared_component_count(c.shared);
    c.input_count = PyTuple_Size(values);
    const verb *chosen = find_verb(name, c.input_count);
    c.inputs = td_py_allocate_for(values, sizeof *c.inputs);
    td_py_shape *shapes = td_py_allocate_for(values, sizeof *shapes);
    c.results = PyMem_Calloc(c.width + 2, sizeof *c.results); /* with keys or indices, and a NULL */
    if (!c.results) {
        PyErr_NoMemory();
    }
    bool is_done =
        chosen && c.inputs && shapes && c.results && perform(chosen, &c, values, shapes, replies);
    PyMem_Free(c.inputs);
    PyMem_Free(shapes);
    PyMem_Free(c.results);
    return is_done ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef td_py_shared_methods[] = {
    {"open_table", open_table, METH_VARARGS},
    {"open_accumulator", open_accumulator, METH_VARARGS},
    {"open_queue", open_queue, METH_VARARGS},
    {"open_barrier", open_barrier, METH_VARARGS},
    {"describe_shared", describe_shared, METH_O},
    {"call_shared", call_shared, METH_VARARGS},
    {0},
};
