#include "handles/snapshot/encoder.h"

#include "proto/base/grow.h"

enum { MOST_BUFFERED = 1 << 20 };

void td_encoder_deinit(td_encoder *encoder) {
    td_folder_discard(encoder->writing->folder, &encoder->draft);
    XXH3_freeState(encoder->hash);
    XXH3_freeState(encoder->witness);
    free(encoder->buffer);
}

bool td_encoder_check(td_encoder *encoder, td_status status) {
    if (td_encoder_is_ok(encoder)) {
        encoder->writing->status = status;
    }
    return td_encoder_is_ok(encoder);
}

static td_status pass_on(td_encoder *encoder, const void *bytes, size_t size) {
    if (!encoder->hash) {
        encoder->hash = XXH3_createState();
        encoder->witness = XXH3_createState();
        if (!encoder->hash || !encoder->witness) {
            return td_out_of_memory();
        }
        XXH3_128bits_reset(encoder->hash);
        td_folder_begin_witness(encoder->writing->folder, encoder->witness);
    }
    XXH3_128bits_update(encoder->hash, bytes, size);
    XXH3_128bits_update(encoder->witness, bytes, size);
    encoder->flushed += size;
    return td_folder_write(encoder->writing->folder, &encoder->draft, bytes, size);
}

static td_status flush(td_encoder *encoder) {
    size_t size = encoder->buffered;
    encoder->buffered = 0;
    return pass_on(encoder, encoder->buffer, size);
}

static td_status append(td_encoder *encoder, const void *bytes, size_t size) {
    if (encoder->buffered + size > MOST_BUFFERED) {
        TD_TRY(flush(encoder));
        return pass_on(encoder, bytes, size);
    }
    TD_TRY(td_grow(&encoder->buffer, &encoder->capacity, encoder->buffered + size));
    memcpy(encoder->buffer + encoder->buffered, bytes, size);
    encoder->buffered += size;
    return TD_OK;
}

void td_encode_bytes(td_encoder *encoder, const void *bytes, size_t size) {
    if (size > 0 && td_encoder_is_ok(encoder)) {
        td_encoder_check(encoder, append(encoder, bytes, size));
    }
}

void td_encode_byte(td_encoder *encoder, uint8_t byte) {
    td_encode_bytes(encoder, &byte, sizeof byte);
}

void td_encode_number(td_encoder *encoder, int64_t number) {
    td_encode_bytes(encoder, &number, sizeof number);
}

static void encode_string(td_encoder *encoder, td_string string) {
    td_encode_number(encoder, (int64_t)string.size);
    td_encode_bytes(encoder, string.data, string.size);
}

void td_encode_text(td_encoder *encoder, const char *text) {
    encode_string(encoder, (td_string){text, strlen(text)});
}

void td_encode_component(td_encoder *encoder, const td_component *component) {
    td_encode_byte(encoder, component->dtype);
    td_encode_number(encoder, component->shape.rank);
    for (int axis = 0; axis < component->shape.rank; axis++) {
        td_encode_number(encoder, component->shape.dims[axis]);
    }
}

void td_encode_components(td_encoder *encoder, const td_resource *resource) {
    td_encode_number(encoder, resource->component_count);
    for (int i = 0; i < resource->component_count; i++) {
        td_encode_component(encoder, &resource->components[i]);
    }
}

/* ---- Blobs ---- */

typedef struct large_blob {
    uint64_t size;
    td_digest digest, witness;
    td_draft_file *draft; /* has its first bytes, if any */
    td_string rest;
} large_blob;

/* Leaves its file's name in its `digest`. */
static td_status store(td_writing *writing, large_blob *blob) {
    td_folder *folder = writing->folder;
    if (!td_folder_choose_name(folder, &blob->witness, blob->size, &blob->digest)) {
        TD_TRY(td_folder_write(folder, blob->draft, blob->rest.data, blob->rest.size));
        TD_TRY(td_folder_make_data_file(folder, blob->draft, &blob->digest));
    }
    TD_TRY(td_folder_use(folder, &blob->digest, blob->size, &writing->files));
    td_folder_find(folder, &blob->digest)->witness = blob->witness;
    return TD_OK;
}

static void encode_large_blob(td_encoder *encoder, large_blob *blob) {
    td_encoder_check(encoder, store(encoder->writing, blob));
    td_encode_number(encoder, (int64_t)blob->size);
    td_encode_bytes(encoder, &blob->digest, sizeof blob->digest);
}

static void encode_blob(td_encoder *encoder, const void *bytes, size_t size) {
    if (size <= TD_MAX_INLINE_BLOB) {
        td_encode_number(encoder, (int64_t)size);
        td_encode_bytes(encoder, bytes, size);
    } else if (td_encoder_is_ok(encoder)) {
        td_folder *folder = encoder->writing->folder;
        td_draft_file draft = {0};
        large_blob blob = {size,
                           td_digest_of(bytes, size),
                           td_folder_witness(folder, bytes, size),
                           &draft,
                           {bytes, size}};
        encode_large_blob(encoder, &blob);
        td_folder_discard(folder, &draft);
    }
}

void td_encode_blob_from(td_encoder *encoder, td_encoder *inner) {
    if (!inner->hash) {
        encode_blob(encoder, inner->buffer, inner->buffered);
    } else if (td_encoder_is_ok(inner) && td_encoder_check(inner, flush(inner))) {
        large_blob blob = {inner->flushed, td_digest_from(XXH3_128bits_digest(inner->hash)),
                           td_digest_from(XXH3_128bits_digest(inner->witness)), &inner->draft};
        encode_large_blob(encoder, &blob);
    }
    td_encoder_deinit(inner);
}

/* ---- Tensors ---- */

void td_encode_elements(td_encoder *encoder, const td_component *type, const td_memory *home,
                        const void *elements) {
    size_t count = (size_t)td_shape_count(&type->shape);
    td_encode_component(encoder, type);
    td_encode_text(encoder, strchr(strrchr(home->device, '/'), ':') + 1); /* "CPU:0" */
    if (type->dtype != TD_STRING) {
        encode_blob(encoder, elements, count * td_dtype_size(type->dtype));
        return;
    }
    td_encoder strings = {encoder->writing};
    for (size_t i = 0; i < count; i++) {
        encode_string(&strings, ((const td_string *)elements)[i]);
    }
    td_encode_blob_from(encoder, &strings);
}

void td_encode_tensor(td_encoder *encoder, const td_value *value) {
    td_buffer *copy = NULL;
    if (td_encoder_is_ok(encoder) && !td_value_is_on_host(value)) {
        td_encoder_check(encoder,
                         td_buffer_copy(value->buffer, encoder->writing->staging, NULL, &copy));
    }
    if (td_encoder_is_ok(encoder)) {
        td_encode_elements(encoder, &(td_component){value->dtype, value->shape},
                           value->buffer->memory, (copy ? copy : value->buffer)->data);
    }
    td_buffer_release(copy);
}

td_status td_encoder_commit(td_encoder *encoder) {
    td_folder *folder = encoder->writing->folder;
    TD_TRY(encoder->writing->status);
    TD_TRY(flush(encoder));
    td_digest digest = td_digest_from(XXH3_128bits_digest(encoder->hash));
    TD_TRY(td_folder_write(folder, &encoder->draft, &digest, sizeof digest));
    return td_folder_switch(folder, &encoder->draft);
}
