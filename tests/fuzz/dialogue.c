#include "tests/fuzz/dialogue.h"

#include "handles/store.h"
#include "proto/message.h"
#include "proto/varint.h"
#include "tests/fuzz/inner_daemon.h"
#include "tests/fuzz/message_outline.h"

enum {
    MOST_NAMES = 9, /* so that one digit says which */
    MOST_ZEROS = 512 << 10,
    UNKNOWN_FIELD = 1000,
    ROOM_FOR_NAMES = 8 << 10,
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define REFERENCES WORDS("$1", "$2", "$3", "$4", "$5", "t", "b", "b/k", "c/v", "c/q", "")

const message_words dialogue_words[] = {
    {"op", WORDS("Const", "Placeholder", "Identity", "NoOp", "Add", "Mul", "Fill", "VariableV2",
                 "Assign", "AssignAdd", "GetSessionHandle", "GetSessionHandleV2",
                 "GetSessionTensor", "DeleteSessionTensor", "FIFOQueueV2", "QueueEnqueueV2",
                 "QueueDequeueV2", "QueueCloseV2")},
    {"key", WORDS("T", "dtype", "shape", "value", "container", "shared_name", "capacity",
                  "timeout_ms", "CPU", "GPU")},
    {"device", WORDS("", "cpu", "cpu:1", "/device:CPU:1", "gpu:0", "/job:a/task:1/cpu:0")},
    {"visible_device_list", WORDS("0", "0,0", "1,", "-1", "99999999999")},
    {"container", WORDS("", "c", "localhost", "TensorHandle")},
    {"timeout", WORDS("1n", "1u", "1H", "99999999H", "S", "-1m")},
    {"peer", WORDS("mock", "")},
    {"name", REFERENCES},
    {"handle", REFERENCES},
    {"handles", REFERENCES},
    {"bundle", REFERENCES},
    {"string_val", REFERENCES},
    {"session_handle", WORDS("$1", "$2")},
    {"partial_run_handle", WORDS("$2", "$3", "")},
    {NULL},
};

static message_outline outline;

/* ---- Names ---- */

typedef struct name_list {
    size_t count, sizes[MOST_NAMES];
    td_handle_string names[MOST_NAMES];
} name_list;

static name_list handles, holds, shelves;

static void remember(name_list *list, const uint8_t *name, size_t size) {
    for (size_t i = 0; i < list->count; i++) {
        if (list->sizes[i] == size && memcmp(&list->names[i], name, size) == 0) {
            return;
        }
    }
    if (list->count < MOST_NAMES && size <= sizeof *list->names) {
        memcpy(&list->names[list->count], name, size);
        list->sizes[list->count++] = size;
    }
}

static bool is_named(const message_part *part, const char *name) {
    return part->field && strcmp(part->field->name, name) == 0;
}

static bool is_text(const message_part *part) {
    return part->field && (part->field->type == PROTOBUF_C_TYPE_STRING ||
                           part->field->type == PROTOBUF_C_TYPE_BYTES);
}

void dialogue_hear(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t size) {
    message_outline_init(&outline, type, (uint8_t *)bytes, size, 0);
    for (const message_part *part = outline.parts; part < outline.parts + outline.count; part++) {
        const uint8_t *value = bytes + part->value;
        size_t length = part->end - part->value;
        if (is_named(part, "hold") || is_named(part, "shelf")) {
            remember(is_named(part, "hold") ? &holds : &shelves, value, length);
        } else if (is_text(part) && strstr(part->field->name, "handle")) {
            remember(&handles, value, length);
        } else if (is_named(part, "tensor_content") && length && *value == length - 1 &&
                   memchr(value, ';', length)) { /* one string, which looks like a handle */
            remember(&handles, value + 1, length - 1);
        }
    }
}

static void substitute_numbers(const message_part *part, const name_list *list) {
    for (size_t at = part->value; at + sizeof(uint64_t) <= part->end; at += sizeof(uint64_t)) {
        uint64_t place;
        memcpy(&place, outline.bytes + at, sizeof place);
        if (place - 1 < list->count) {
            memcpy(outline.bytes + at, &list->names[place - 1], sizeof place);
        }
    }
}

/* True if the outline is then out of date. */
static bool substitute(const message_part *part) {
    const uint8_t *value = outline.bytes + part->value;
    if (is_named(part, "release") || is_named(part, "shelf")) {
        substitute_numbers(part, is_named(part, "release") ? &holds : &shelves);
    } else if (is_text(part) && part->end - part->value == 2 && value[0] == '$') {
        size_t index = (size_t)value[1] - '1';
        return index < handles.count &&
               message_outline_set(&outline, part, &handles.names[index], handles.sizes[index]);
    }
    return false;
}

/* ---- Packing ---- */

static void pack_with_names(const ProtobufCMessage *message, byte_queue *out) {
    size_t capacity = protobuf_c_message_get_packed_size(message) + ROOM_FOR_NAMES;
    uint8_t *bytes = byte_queue_room(out, capacity);
    message_outline_init(&outline, message->descriptor, bytes,
                         protobuf_c_message_pack(message, bytes), capacity);
    for (size_t i = 0; i < outline.count; i++) {
        if (substitute(&outline.parts[i])) {
            message_outline_init(&outline, message->descriptor, bytes, outline.size, capacity);
        }
    }
    out->size += outline.size;
}

static size_t zeros_of(const Fuzz__Filler *filler) {
    return filler->zeros % MOST_ZEROS;
}

void dialogue_pack(const void *message, const Fuzz__Filler *tail, byte_queue *out) {
    byte_queue_room(out, 0);
    if (message) {
        pack_with_names(message, out);
    }
    if (tail) {
        byte_queue_add(out, tail->text.data, tail->text.len);
    }
    if (tail && zeros_of(tail)) {
        uint8_t head[16],
            *at = td_varint_write(UNKNOWN_FIELD << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, head);
        byte_queue_add(out, head, td_varint_write(zeros_of(tail), at) - head);
        byte_queue_add(out, NULL, zeros_of(tail));
    }
}

void dialogue_fill(const Fuzz__Filler *filler, byte_queue *out) {
    if (filler) {
        byte_queue_add(out, filler->text.data, filler->text.len);
        byte_queue_add(out, NULL, zeros_of(filler));
    }
}

void dialogue_pack_bulk(const void *message, byte_queue *out) {
    size_t start = out->size;
    byte_queue_add(out, NULL, sizeof(uint32_t));
    dialogue_pack(message, NULL, out);
    uint32_t size = out->size - start - sizeof size;
    memcpy(out->bytes + start, &size, sizeof size);
}

void dialogue_flip(void *bytes, size_t size, ProtobufCBinaryData mask) {
    for (size_t i = 0; i < size && i < mask.len; i++) {
        ((uint8_t *)bytes)[i] ^= mask.data[i];
    }
}

/* ---- Playing ---- */

static bool play_afresh(dialogue_player *play, const void *dialogue) {
    handles.count = holds.count = shelves.count = 0;
    inner_daemon_begin();
    bool is_as_said = play(dialogue);
    inner_daemon_require_empty();
    return is_as_said;
}

void dialogue_play(dialogue_player *play, const ProtobufCMessageDescriptor *type,
                   const uint8_t *bytes, size_t size) {
    td_scratch scratch = {0};
    void *dialogue;
    if (td_message_unpack(type, bytes, size, &scratch, &dialogue) == TD_OK) {
        play_afresh(play, dialogue);
    }
    td_scratch_deinit(&scratch);
}

void dialogue_add_seeds(dialogue_player *play, const ProtobufCMessageDescriptor *list_type,
                        const char *path) {
    size_t size;
    uint8_t *bytes = fuzz_read_file(path, &size);
    td_scratch scratch = {0};
    const char *list;
    fuzz_require_ok(td_message_unpack(list_type, bytes, size, &scratch, &list));
    ProtobufCMessage **dialogues = *(ProtobufCMessage ***)(list + list_type->fields->offset);
    for (size_t i = 0; i < *(size_t *)(list + list_type->fields->quantifier_offset); i++) {
        fuzz_require(play_afresh(play, dialogues[i]));
        fuzz_add_seed(bytes, protobuf_c_message_pack(dialogues[i], bytes));
    }
    td_scratch_deinit(&scratch);
    free(bytes);
}
