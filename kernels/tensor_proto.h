/* Tensors and shapes as bytes and as TensorFlow's messages hold them. Any thread. */
#pragma once

#include "handles/value.h"
#include "proto/base/scratch.h"
#include "proto/graph.pb-c.h"

/* Refuses a number that is no stored dtype. */
TD_CHECKED td_status td_dtype_import(int32_t number, td_dtype *out_dtype);

/* The result may hold TD_UNKNOWN_SIZE. */
TD_CHECKED td_status td_pattern_import(const Td__TensorShapeProto *message, td_shape *out_pattern);

/* From the elements' own bytes, or from the encoding in proto/string_codec.h. */
TD_CHECKED td_status td_value_decode(td_value *value, td_memory *memory, td_dtype dtype,
                                     const td_shape *shape, const uint8_t *bytes, size_t size);

TD_CHECKED td_status td_value_import(td_value *value, td_memory *memory,
                                     const Td__TensorProto *message);

/* The message lives in the scratch. */
TD_CHECKED td_status td_pattern_export(const td_shape *pattern, td_scratch *scratch,
                                       Td__TensorShapeProto **out_message);

/* Initialises the message, with the elements in tensor_content. The value is in host memory and
 * must outlive the message, which borrows its bytes; all else lives in the scratch. */
TD_CHECKED td_status td_value_export(const td_value *value, td_scratch *scratch,
                                     Td__TensorProto *out_message);
