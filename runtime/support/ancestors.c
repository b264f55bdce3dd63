/* Puts the questions in admission/zone.h to the ancestors' filters. */
#include "ancestors.h"

#include "admission/service.h"

static uint32_t inherited;

void ask_ancestors(void) {
    long answer = -SYSCALL(prctl, ASC_INHERITED_RULES) - ASC_RULES_BASE;
    inherited = answer > 0 ? (uint32_t)answer : 0;
}

uint32_t inherited_rules(void) {
    return inherited;
}

bool is_under_tracer(void) {
    return SYSCALL(prctl, ASC_RECORDING, ASC_ASKS_FOR_WORKER) > 0;
}

uint64_t identity_of_rules(const struct asc_table *table) {
    const struct asc_service *service = asc_service_of(table);
    uint64_t identity;
    __builtin_memcpy(&identity, service ? service->rules : table->seal->signature, sizeof identity);
    return identity;
}

/* A filter that lies about this could as well pretend that landlock_restrict_self has worked. */
bool has_inherited_rules_of(const struct asc_table *table) {
    return inherited && SYSCALL(prctl, ASC_HAS_RULES, identity_of_rules(table)) == -EALREADY;
}
