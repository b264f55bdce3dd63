/* Checks monitor/base. test_base.py judges the JSON on standard output. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/attachments.h"
#include "base/json.h"
#include "base/list.h"
#include "base/proc_path.h"

struct item {
    int digit;
    struct list_node node;
};

static int digits_of(const struct list *list) {
    int digits = 0;
    FOR_EACH_IN_LIST (const struct item, item, list, node)
        digits = 10 * digits + item->digit;
    return digits;
}

static void test_list(void) {
    struct item items[] = {{1}, {2}, {3}, {4}};
    struct list list = {0};
    list_append(&list, &items[1].node);
    list_append(&list, &items[2].node);
    list_prepend(&list, &items[0].node);
    assert(digits_of(&list) == 123);
    list_remove(&list, &items[2].node);
    list_append(&list, &items[3].node);
    list_remove(&list, &items[1].node);
    assert(digits_of(&list) == 14);
    FOR_EACH_IN_LIST_SAFE (struct item, item, &list, node)
        list_remove(&list, &item->node);
    assert(list_is_empty(&list) && !list.last);
}

static void test_array(void) {
    ARRAY(int) numbers = {0};
    for (int i = 1; i <= 100; i++)
        ARRAY_APPEND(&numbers, i);
    ARRAY_REMOVE(&numbers, 0);
    /* The value is read before the array moves. */
    for (int i = 0; i < 100; i++)
        ARRAY_APPEND(&numbers, numbers.items[0]);
    int sum = 0;
    FOR_EACH_IN_ARRAY (number, &numbers)
        sum += *number;
    assert(numbers.count == 199 && sum == 5049 + 100 * 100);
    ARRAY_FREE(&numbers);
    FOR_EACH_IN_ARRAY (number, &numbers)
        abort();
}

static void count_destruction(void *counter) {
    ++*(int *)counter;
}

static void test_attachments(void) {
    static struct attachment_key key = {.destroy = count_destruction}, other = {.destroy = free};
    struct attachments a = {0}, b = {0};
    int first = 0, second = 0;
    assert(!attachment_get(&a, &key) && !attachment_take(&a, &key));
    int *zeroed = attachment_ensure(&a, &other, sizeof *zeroed);
    attachment_set(&a, &key, &first);
    attachment_set(&b, &key, &second);
    attachments_move(&a, &b);
    assert(first == 1 && second == 0 && !attachment_get(&b, &key));
    assert(attachment_ensure(&a, &other, sizeof *zeroed) == zeroed && *zeroed == 0);
    attachments_destroy(&a);
    assert(first == 1 && second == 1 && !attachment_get(&a, &other));
}

static void test_proc_paths(void) {
    assert(strcmp(proc_directory(7).path, "/proc/7") == 0);
    assert(strcmp(proc_fd_path(PROC_SELF, 3).path, "/proc/self/fd/3") == 0);
    assert(strcmp(proc_path(PROC_RELATIVE, "ns/%s", "pid").path, "ns/pid") == 0);
    assert(strcmp(proc_path(1, "%100s", "").path, "") == 0);
}

static void write_json(void) {
    struct json json = {.stream = stdout};
    json_begin_object(&json, NULL);
    json_string(&json, "text", "a\"\\\n\xff");
    json_begin_array(&json, "list");
    json_signed(&json, NULL, -1);
    json_unsigned(&json, NULL, UINT64_MAX);
    json_double(&json, NULL, 0.5);
    json_double(&json, NULL, NAN);
    json_bool(&json, NULL, true);
    json_null(&json, NULL);
    json_begin_object(&json, NULL);
    json_end_object(&json);
    json_end_array(&json);
    json_hex(&json, "bytes", "\0\xab", 2);
    json_end_object(&json);
    json_begin_array(&json, NULL);
    json_end_array(&json);
}

int main(void) {
    test_list();
    test_array();
    test_attachments();
    test_proc_paths();
    write_json();
}
