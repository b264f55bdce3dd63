#include "replay_task_set.h"

#include "view.h"

static struct puppet *puppets;

/* A thread that has gone by surprise stays in the set until a record asks for it. */
static void outlive_task(void *data) {
    struct puppet *puppet = data;
    puppet->task = NULL;
    if (puppet->is_dismissed)
        troupe_remove(puppet);
}

static struct attachment_key key = {.destroy = outlive_task};

struct puppet *replay_task_of(const struct task *task) {
    return attachment_get(&task->attachments, &key);
}

struct puppet *troupe_add(struct task *task) {
    struct puppet *puppet = attachment_set(&task->attachments, &key, allocate(sizeof *puppet));
    *puppet = (struct puppet){task, .process = view_of(task)->serial, .maps = -1, .next = puppets};
    return puppets = puppet;
}

void troupe_remove(struct puppet *puppet) {
    struct puppet **link = &puppets;
    while (*link != puppet)
        link = &(*link)->next;
    *link = puppet->next;
    transcript_free(&puppet->transcript);
    draft_free(&puppet->passed_over);
    close_descriptor(&puppet->maps);
    free(puppet->loan.earlier);
    free(puppet);
}

struct puppet *troupe_find(uint32_t id) {
    struct puppet *puppet = puppets;
    while (puppet && (puppet->id != id || puppet->is_dismissed))
        puppet = puppet->next;
    return puppet;
}

static void dismiss(struct puppet *puppet) {
    puppet->is_dismissed = true;
    if (!puppet->task)
        troupe_remove(puppet);
}

void troupe_dismiss(uint64_t process, const struct puppet *survivor) {
    for (struct puppet *puppet = puppets, *next; puppet; puppet = next) {
        next = puppet->next;
        if (puppet->process != process || puppet == survivor)
            continue;
        if (puppet->task && !survivor)
            kill(puppet->task->tid, SIGKILL);
        dismiss(puppet);
    }
}

bool troupe_has_sibling(const struct puppet *puppet) {
    for (const struct puppet *other = puppets; other; other = other->next)
        if (other != puppet && other->process == puppet->process && other->task)
            return true;
    return false;
}
