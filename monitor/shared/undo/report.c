#include "report.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/event.h"

void tell(struct failure *account, const char *format, ...) {
    char *text = account->message;
    size_t length = strlen(text);
    if (length && length + sizeof ", " < sizeof account->message)
        length = (size_t)(stpcpy(text + length, ", ") - text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, sizeof account->message - length, format, arguments);
    va_end(arguments);
}

static void put_member(struct asc_text *line, const char *key, const char *value) {
    asc_put(line, line->length ? ", \"" : "{\"");
    asc_put(line, key);
    asc_put(line, "\": \"");
    asc_put_escaped(line, value, ASC_TARGET_LIMIT);
    asc_put(line, "\"");
}

off_t list_change(int list, off_t position, const struct entry *entry, const char *outcome) {
    static const char *const kinds[CHANGE_KINDS] = {
        [WRITTEN] = "write",  [MODE_SET] = "chmod", [CREATED] = "create",
        [REMOVED] = "unlink", [LINKED] = "link",    [MOVED] = "rename",
    };
    static char buffer[2 * ASC_TARGET_LIMIT + ASC_PAGE_SIZE];
    const struct change *change = &entry->change;
    struct asc_text line = ASC_TEXT(buffer);
    put_member(&line, "change", kinds[change->kind]);
    put_member(&line, "path", entry->names[0]);
    if (entry->names[1])
        put_member(&line, "to", entry->names[1]);
    if (change->is_settled && (change->kind == MODE_SET || change->kind == CREATED)) {
        char mode[8];
        snprintf(mode, sizeof mode, "%04o", change->after.mode & ALLPERMS);
        put_member(&line, "mode", mode);
    }
    put_member(&line, "outcome", outcome);
    asc_put(&line, "}\n");
    off_t end = position + (off_t)line.length;
    return write_exactly(list, line.bytes, line.length, (uint64_t)position) &&
                   ftruncate(list, end) == 0
               ? end
               : -1;
}
