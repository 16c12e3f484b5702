/* One step of a lifetime check: what a process is told to do, and what comes of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <tensord/status.h>

/* Few of each, so that steps often meet. */
enum { PROCESSES = 6, SLOTS = 6, NAMES = 6, MEMBERS = 3 };

/* As a name: none for a put, and the private one for a variable. */
enum { NO_NAME = NAMES };

enum { REFERENCE_SIZE = 96 };

/* The constants in the graph that each session has. */
enum { GRAPH_BYTES = 2 * sizeof(int32_t) + sizeof(int64_t) };

/* Tensors, bundles and variables all take their names from these, so that kinds collide. */
#define CONTAINER "n"
extern const char *const name_texts[NAMES], *const key_texts[MEMBERS];

/* As in tests/integration/tensors.h. */
typedef struct pattern {
    uint32_t count;
    int32_t seed;
} pattern;

/* The fields of an order that a verb reads. */
enum {
    USES_SESSION = 1 << 0,
    USES_INPUT = 1 << 1, /* `source`, and the field that it picks */
    USES_FRESH = 1 << 2,
    USES_OPERAND = 1 << 3,
    USES_REFERENCE = 1 << 4,
    USES_NAME = 1 << 5,
    USES_VERSION = 1 << 6,
    USES_TARGET = 1 << 7,
};

/* X(verb, how often it is picked, what it uses) */
#define VERBS(X)                                                                                   \
    X(SPAWN, 1, 0)                                                                                 \
    X(FORK, 10, 0)                                                                                 \
    X(KILL, 1, 0)                                                                                  \
    X(CONNECT, 30, 0)                                                                              \
    X(DISCONNECT, 1, USES_SESSION)                                                                 \
    X(PUT, 12, USES_SESSION | USES_INPUT | USES_NAME | USES_TARGET)                                \
    X(PUT_AND_LEAVE, 2, USES_SESSION | USES_INPUT | USES_NAME)                                     \
    X(PUT_TO_EXPIRE, 1, USES_SESSION | USES_INPUT | USES_NAME | USES_TARGET)                       \
    X(DRAFT, 4, USES_SESSION | USES_FRESH | USES_TARGET)                                           \
    X(GET, 14, USES_SESSION | USES_REFERENCE | USES_TARGET)                                        \
    X(MAP, 15, USES_OPERAND | USES_TARGET)                                                         \
    X(MAP_PRIVATE, 8, USES_OPERAND | USES_TARGET)                                                  \
    X(SCRIBBLE, 15, USES_OPERAND | USES_FRESH)                                                     \
    X(MAKE_RAW, 2, USES_OPERAND)                                                                   \
    X(RELEASE, 5, USES_OPERAND)                                                                    \
    X(GIVE_UP, 8, USES_SESSION | USES_REFERENCE)                                                   \
    X(DELETE, 10, USES_SESSION | USES_REFERENCE)                                                   \
    X(RUN_TO_HANDLE, 3, USES_SESSION | USES_INPUT | USES_TARGET)                                   \
    X(RUN_TO_VALUE, 2, USES_SESSION | USES_INPUT | USES_TARGET)                                    \
    X(RUN_AND_FAIL, 3, USES_SESSION | USES_INPUT)                                                  \
    X(ASSIGN, 5, USES_SESSION | USES_INPUT | USES_NAME)                                            \
    X(BUMP, 4, USES_SESSION | USES_NAME)                                                           \
    X(READ_VARIABLE, 3, USES_SESSION | USES_NAME | USES_TARGET)                                    \
    X(PUBLISH, 8, USES_SESSION | USES_INPUT | USES_FRESH | USES_NAME)                              \
    X(PUBLISH_IF, 4, USES_SESSION | USES_INPUT | USES_FRESH | USES_NAME | USES_VERSION)            \
    X(GET_BUNDLE, 10, USES_SESSION | USES_NAME | USES_TARGET)                                      \
    X(WAIT, 2, USES_SESSION | USES_NAME | USES_VERSION | USES_TARGET)                              \
    X(INSPECT, 0, 0)

#define ENUMERATE(verb, weight, uses) verb,
typedef enum order_verb { VERBS(ENUMERATE) VERB_COUNT } order_verb;
#undef ENUMERATE

typedef struct verb_facts {
    const char *text;
    int weight, uses;
} verb_facts;

extern const verb_facts verbs[VERB_COUNT];

typedef enum source { FROM_FRESH, FROM_OPERAND, FROM_REFERENCE, SOURCE_COUNT } source;

typedef struct puppet_order {
    order_verb verb;
    int process;
    int child; /* the process that a fork makes */
    source source;
    pattern fresh;
    int operand;                    /* a slot of the process */
    char reference[REFERENCE_SIZE]; /* a handle, a name or "name/key" */
    int name;
    uint64_t version;
    int member_count; /* to publish: the input, and then patterns that count up from `fresh` */
    int target;       /* the slot that the result replaces; a bundle's members go on from there */
    pattern expected[SLOTS]; /* to inspect; a count of 0 skips the slot */
} puppet_order;

typedef struct outcome {
    td_status status;
    uint64_t version;            /* of a bundle that was published or got */
    char handle[REFERENCE_SIZE]; /* of the first result */
    char message[256];
} outcome;

/* What an order reads, once its source is known. */
int order_uses(const puppet_order *order);
void order_print(const puppet_order *order, FILE *stream);
