/* Writes a rollback's summary and its list of changes. */
#include "report.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/json.h"

void summary_add(struct failure *summary, const char *format, ...) {
    char *text = summary->message;
    size_t length = strlen(text);
    if (length && length + sizeof ", " < sizeof summary->message)
        length = (size_t)(stpcpy(text + length, ", ") - text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, sizeof summary->message - length, format, arguments);
    va_end(arguments);
}

off_t list_change(int list, off_t position, const struct entry *entry, const char *outcome) {
    static const char *const kinds[CHANGE_KINDS] = {
        [WRITTEN] = "write",  [MODE_SET] = "chmod", [CREATED] = "create",
        [REMOVED] = "unlink", [LINKED] = "link",    [MOVED] = "rename",
    };
    const struct change *change = &entry->change;
    SCOPED_MEMORY char *line = NULL;
    size_t length;
    struct json json = {.stream = open_memstream(&line, &length)};
    if (!json.stream)
        return -1;
    json_begin_object(&json, NULL);
    json_string(&json, "change", kinds[change->kind]);
    json_string(&json, "path", entry->names[0]);
    if (entry->names[1])
        json_string(&json, "to", entry->names[1]);
    if (change->is_complete && (change->kind == MODE_SET || change->kind == CREATED)) {
        char mode[8];
        snprintf(mode, sizeof mode, "%04o", change->after.mode & ALLPERMS);
        json_string(&json, "mode", mode);
    }
    json_string(&json, "outcome", outcome);
    json_end_object(&json);
    if (fclose(json.stream) != 0 || !write_exactly(list, line, length, (uint64_t)position))
        return -1;
    off_t end = position + (off_t)length;
    return ftruncate(list, end) == 0 ? end : -1;
}
