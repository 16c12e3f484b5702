/* The one-pass codec against protobuf-c, on messages made at random from their descriptors. */
#include "proto/brief.h"
#include "proto/message.h"
#include "proto/tensord.pb-c.h"
#include "tests/support/suite.h"

#include <stdlib.h>

enum { ROUNDS = 20000, ROOM = 1 << 20 };

static unsigned seed = 1;
static td_scratch scratch;
static uint8_t theirs[ROOM], ours[ROOM];

static unsigned below(unsigned limit) {
    return (unsigned)rand_r(&seed) % limit;
}

static ProtobufCMessage *make_message(const ProtobufCMessageDescriptor *descriptor, int depth);

/* Returns its size. Leaves a type that is always declined as it is. */
static size_t make_value(const ProtobufCFieldDescriptor *field, void *place, int depth) {
    uint64_t number = ((uint64_t)rand_r(&seed) << 33 ^ (uint64_t)rand_r(&seed) << 2) >> below(64);
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        *(void **)place = make_message(field->descriptor, depth + 1);
        return sizeof(void *);
    case PROTOBUF_C_TYPE_STRING: {
        size_t size = below(below(8) ? 12 : 300);
        *(char **)place =
            memset(td_scratch_array(&scratch, size + 1, 1), 'a' + (int)below(26), size);
        return sizeof(char *);
    }
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_BOOL:
        *(uint32_t *)place = number;
        return sizeof(uint32_t);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        *(uint64_t *)place = number;
        return sizeof(uint64_t);
    default:
        return 0;
    }
}

static ProtobufCMessage *make_message(const ProtobufCMessageDescriptor *descriptor, int depth) {
    char *message = td_message_create(descriptor, &scratch);
    for (unsigned left = descriptor->n_fields && depth < 5 ? below(4) : 0; left; left--) {
        const ProtobufCFieldDescriptor *field = &descriptor->fields[below(descriptor->n_fields)];
        void *place = message + field->offset, *quantifier = message + field->quantifier_offset;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            size_t count = *(size_t *)quantifier = below(6);
            char *item = *(char **)place = td_scratch_array(&scratch, count, 16);
            while (count--) {
                item += make_value(field, item, depth);
            }
        } else if (make_value(field, place, depth) && field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
            *(uint32_t *)quantifier = field->id;
        }
    }
    return (ProtobufCMessage *)message;
}

static ProtobufCMessage *make_any(void) {
    td_scratch_deinit(&scratch);
    return make_message(below(2) ? &td__request__descriptor : &td__reply__descriptor, 0);
}

/* False if it was declined. */
static bool unpacks_alike(const ProtobufCMessageDescriptor *descriptor, size_t size) {
    /* Of the exact size, so that a sanitizer sees a read past the end. */
    uint8_t *bytes = memcpy(malloc(size ? size : 1), theirs, size);
    ProtobufCMessage *found = td_brief_unpack(descriptor, bytes, size, &scratch);
    ProtobufCMessage *expected =
        found ? protobuf_c_message_unpack(descriptor, NULL, size, bytes) : NULL;
    free(bytes);
    if (found) {
        size = expected ? protobuf_c_message_pack(expected, theirs) : 0;
        if (!expected || protobuf_c_message_pack(found, ours) != size ||
            memcmp(ours, theirs, size) != 0) {
            ck_abort_msg("a %s unpacks differently", descriptor->short_name);
        }
        protobuf_c_message_free_unpacked(expected, NULL);
    }
    return found;
}

START_TEST(it_packs_and_unpacks_most_messages_as_protobuf_c_does) {
    int packed = 0, unpacked = 0;
    for (int i = 0; i < ROUNDS; i++) {
        ProtobufCMessage *message = make_any();
        uint8_t bytes[TD_BRIEF_SIZE];
        size_t expected = protobuf_c_message_pack(message, theirs), size;
        if (td_brief_pack(message, bytes, &size)) {
            packed++;
            if (size != expected || memcmp(bytes, theirs, size) != 0) {
                ck_abort_msg("message %d packs differently", i);
            }
        }
        unpacked += unpacks_alike(message->descriptor, expected);
    }
    ck_assert_int_gt(packed, ROUNDS * 3 / 4);
    ck_assert_int_gt(unpacked, ROUNDS * 3 / 4);
}

START_TEST(it_accepts_damaged_bytes_only_as_protobuf_c_does) {
    int accepted = 0;
    for (int i = 0; i < ROUNDS; i++) {
        const ProtobufCMessageDescriptor *descriptor = make_any()->descriptor;
        size_t size = 0;
        for (unsigned joined = 1 + below(2); joined; joined--) {
            size += protobuf_c_message_pack(make_message(descriptor, 0), theirs + size);
        }
        for (unsigned left = size ? below(3) : 0; left; left--) {
            theirs[below(size)] ^= 1 << below(8);
        }
        accepted += unpacks_alike(descriptor, below(8) ? size : below(size + 1));
    }
    ck_assert_int_gt(accepted, ROUNDS / 10);
    ck_assert_int_lt(accepted, ROUNDS * 9 / 10);
}

static void teardown(void) {
    td_scratch_deinit(&scratch);
}

Suite *test_suite(void) {
    return SUITE_OF("brief", NULL, teardown, it_packs_and_unpacks_most_messages_as_protobuf_c_does,
                    it_accepts_damaged_bytes_only_as_protobuf_c_does);
}
