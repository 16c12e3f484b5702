/* Includes the file that TD_TEMPLATE names once for each type that arithmetic is done in. There:
 *
 *     T             the type
 *     TYPED(name)   name_float32, name_int8, and so on
 *     T_IS_FLOAT, T_IS_SIGNED, T_WIDTH (in bits)     also usable in #if
 *     T_LOWEST, T_HIGHEST                            infinite for floats
 *     WRAP(x)       x in a type whose overflow is defined: integers wrap
 *     MATH(name)    the C library's function for a floating T: MATH(sqrt) is sqrtf or sqrt */

/* clang-format off */
#define T_PASTE(a, b) a##b
#define T_JOIN(a, b) T_PASTE(a, b)
#define T_PICK_SUFFIX(suffix, ...) suffix
#define T_PICK_TYPE(suffix, type, ...) type
#define T_PICK_WRAPPING(suffix, type, wrapping, ...) wrapping
#define T_PICK_KIND(suffix, type, wrapping, kind, ...) (kind)
#define T_PICK_WIDTH(suffix, type, wrapping, kind, width, ...) (width)
#define T_PICK_LOWEST(suffix, type, wrapping, kind, width, lowest, ...) (lowest)
#define T_PICK_HIGHEST(suffix, type, wrapping, kind, width, lowest, highest) (highest)

#define T T_TRAITS(T_PICK_TYPE)
#define TYPED(name) T_JOIN(name, T_TRAITS(T_PICK_SUFFIX))
#define T_IS_FLOAT (T_TRAITS(T_PICK_KIND) == 'f')
#define T_IS_SIGNED (T_TRAITS(T_PICK_KIND) != 'u')
#define T_WIDTH T_TRAITS(T_PICK_WIDTH)
#define T_LOWEST ((T)T_TRAITS(T_PICK_LOWEST))
#define T_HIGHEST ((T)T_TRAITS(T_PICK_HIGHEST))
#define WRAP(x) ((T_TRAITS(T_PICK_WRAPPING))(x))
#define MATH(name) TYPED(TD_MATH)(name)

#define T_TRAITS(pick) pick(_float32, float, float, 'f', 32, -INFINITY, INFINITY)
#include TD_TEMPLATE
#undef T_TRAITS
#define T_TRAITS(pick) pick(_float64, double, double, 'f', 64, -INFINITY, INFINITY)
#include TD_TEMPLATE
#undef T_TRAITS
#define T_TRAITS(pick) pick(_int8, int8_t, uint32_t, 'i', 8, INT8_MIN, INT8_MAX)
#include TD_TEMPLATE
#undef T_TRAITS
#define T_TRAITS(pick) pick(_int16, int16_t, uint32_t, 'i', 16, INT16_MIN, INT16_MAX)
#include TD_TEMPLATE
#undef T_TRAITS
#define T_TRAITS(pick) pick(_int32, int32_t, uint32_t, 'i', 32, INT32_MIN, INT32_MAX)
#include TD_TEMPLATE
#undef T_TRAITS
#define T_TRAITS(pick) pick(_int64, int64_t, uint64_t, 'i', 64, INT64_MIN, INT64_MAX)
#include TD_TEMPLATE
#undef T_TRAITS
#define T_TRAITS(pick) pick(_uint8, uint8_t, uint32_t, 'u', 8, 0, UINT8_MAX)
#include TD_TEMPLATE
#undef T_TRAITS
#define T_TRAITS(pick) pick(_uint16, uint16_t, uint32_t, 'u', 16, 0, UINT16_MAX)
#include TD_TEMPLATE
#undef T_TRAITS
#define T_TRAITS(pick) pick(_uint32, uint32_t, uint32_t, 'u', 32, 0, UINT32_MAX)
#include TD_TEMPLATE
#undef T_TRAITS
#define T_TRAITS(pick) pick(_uint64, uint64_t, uint64_t, 'u', 64, 0, UINT64_MAX)
#include TD_TEMPLATE
#undef T_TRAITS
/* clang-format on */

#undef T
#undef TYPED
#undef WRAP
#undef MATH
#undef TD_TEMPLATE
