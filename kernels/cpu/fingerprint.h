/* The string hash that TensorFlow's programs depend on: FarmHash's Fingerprint64, which is fixed
 * for all time. Any thread. */
#pragma once

#include "proto/base/dtype.h"

uint64_t td_fingerprint(td_string text);
