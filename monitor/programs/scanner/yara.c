/* Scans with libyara. Any rule that matches flags the file. */
#include <unistd.h>
#include <yara.h>

#include "base/message.h"
#include "scanner.h"

#define COMPILED_MAGIC "YARA"

static YR_SCANNER *scanner;
static unsigned matches;

static void on_diagnostic(int level, const char *file, int line, const YR_RULE *rule,
                          const char *message, void *unused) {
    static unsigned errors;
    (void)rule;
    (void)unused;
    if (level == YARA_ERROR_LEVEL_ERROR && errors++ == 0)
        note("%s:%d: %s", file, line, message);
}

static YR_RULES *compile(FILE *source, const char *path) {
    YR_COMPILER *compiler;
    YR_RULES *rules = NULL;
    if (yr_compiler_create(&compiler) != ERROR_SUCCESS) {
        note("there is no memory to compile %s", path);
        return NULL;
    }
    yr_compiler_set_callback(compiler, on_diagnostic, NULL);
    if (yr_compiler_add_file(compiler, source, NULL, path) == 0 &&
        yr_compiler_get_rules(compiler, &rules) != ERROR_SUCCESS)
        note("there is no memory to compile %s", path);
    yr_compiler_destroy(compiler);
    return rules;
}

static size_t read_stream(void *bytes, size_t size, size_t count, void *file) {
    return fread(bytes, size, count, file);
}

static YR_RULES *load(FILE *compiled, const char *path) {
    YR_RULES *rules = NULL;
    YR_STREAM stream = {.user_data = compiled, .read = read_stream};
    if (yr_rules_load_stream(&stream, &rules) == ERROR_SUCCESS)
        return rules;
    note("%s is damaged, or was compiled by another version than YARA " YR_VERSION, path);
    return NULL;
}

static int on_result(YR_SCAN_CONTEXT *context, int kind, void *subject, void *unused) {
    (void)context;
    (void)unused;
    if (kind == CALLBACK_MSG_RULE_MATCHING)
        note("%s%s", matches++ ? ", " : "", ((const YR_RULE *)subject)->identifier);
    return CALLBACK_CONTINUE;
}

static bool start(const char *path) {
    /* This user may be unable to reach the rules by their path, so they come as a descriptor. */
    FILE *file = fdopen(CHECK_RESOURCE_FD, "r");
    if (!file)
        file = fopen(path, "re");
    char magic[sizeof COMPILED_MAGIC] = "";
    if (!file || pread(fileno(file), magic, strlen(COMPILED_MAGIC), 0) < 0) {
        note("can't read %s: %m", path);
        return false;
    }
    if (yr_initialize() != ERROR_SUCCESS) {
        note("libyara can't start");
        return false;
    }
    YR_RULES *rules = strcmp(magic, COMPILED_MAGIC) == 0 ? load(file, path) : compile(file, path);
    fclose(file);
    if (!rules)
        return false;
    if (rules->num_rules == 0) {
        note("%s holds no rule", path);
        return false;
    }
    if (yr_scanner_create(rules, &scanner) != ERROR_SUCCESS) {
        note("there is no memory to scan with %s", path);
        return false;
    }
    yr_scanner_set_flags(scanner, SCAN_FLAGS_REPORT_RULES_MATCHING);
    yr_scanner_set_callback(scanner, on_result, NULL);
    return true;
}

static enum verdict scan(int file) {
    matches = 0;
    int error = yr_scanner_scan_fd(scanner, file);
    if (matches)
        return FLAG;
    if (error != ERROR_SUCCESS)
        note("libyara has failed with error %d", error);
    return error == ERROR_SUCCESS ? PASS : FAILURE;
}

const struct scanner yara_scanner = {.name = "yara", .start = start, .scan = scan};
