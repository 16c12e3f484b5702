#include "tests/fault/lifetimes/order.h"

#include <inttypes.h>

const char *const name_texts[NAMES] = {CONTAINER "/0", CONTAINER "/1", CONTAINER "/2",
                                       CONTAINER "/3", CONTAINER "/4", CONTAINER "/5"};
const char *const key_texts[MEMBERS] = {"a", "b", "c"};

#define DESCRIBE(verb, weight, uses) {#verb, weight, uses},
const verb_facts verbs[VERB_COUNT] = {VERBS(DESCRIBE)};

int order_uses(const puppet_order *order) {
    static const int of_source[SOURCE_COUNT] = {USES_FRESH, USES_OPERAND, USES_REFERENCE};
    int uses = verbs[order->verb].uses;
    return uses & USES_INPUT ? uses | of_source[order->source] : uses;
}

void order_print(const puppet_order *order, FILE *stream) {
    int uses = order_uses(order);
    fprintf(stream, "process %d: %s", order->process, verbs[order->verb].text);
    if (order->verb == FORK) {
        fprintf(stream, " process %d", order->child);
    }
    if (uses & USES_OPERAND) {
        fprintf(stream, " slot %d", order->operand);
    }
    if (uses & USES_REFERENCE) {
        fprintf(stream, " \"%s\"", order->reference);
    }
    if (uses & USES_FRESH) {
        fprintf(stream, " %u elements from %d", order->fresh.count, order->fresh.seed);
    }
    if (order->verb == PUBLISH || order->verb == PUBLISH_IF) {
        fprintf(stream, ", %d members", order->member_count);
    }
    if (uses & USES_NAME && order->name != NO_NAME) {
        fprintf(stream, " as %s", name_texts[order->name]);
    }
    if (uses & USES_VERSION) {
        fprintf(stream, ", version %" PRIu64, order->version);
    }
    if (uses & USES_TARGET) {
        fprintf(stream, " into slot %d", order->target);
    }
}
