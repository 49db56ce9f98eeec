/* Answering a signature's questions about the device. */

#ifndef QUERN_DEVICE_H
#define QUERN_DEVICE_H

#include "tables.h"

/* Whether `word` is among some words that spaces separate. */
static inline bool quern_lists(const char *words, const char *word) {
    const size_t length = strlen(word);
    while (*words && (strcspn(words, " ") != length || strncmp(words, word, length))) {
        words += strcspn(words, " ");
        words += strspn(words, " ");
    }
    return *words != '\0';
}

/* Adds a line to some text, without the spaces around it. A null `platform` asks the device. */
static inline void quern_add_answer(char *text, size_t room, cl_platform_id platform,
                                    cl_device_id device, cl_uint query) {
    char answer[1024] = "";
    size_t length;
    if (platform) clGetPlatformInfo(platform, query, sizeof answer - 1, answer, NULL);
    if (!platform) clGetDeviceInfo(device, query, sizeof answer - 1, answer, NULL);
    length = strlen(answer);
    while (length > 0 && strchr(" \t\r\n", answer[length - 1])) answer[--length] = '\0';
    length = strlen(text);
    snprintf(text + length, room - length, "%s\n", answer + strspn(answer, " \t\r\n"));
}

/* As in a quern_binary, for the caller to free. */
static inline char *quern_describe_driver(cl_device_id device) {
    char text[4096] = "";
    cl_platform_id platform = NULL;
    clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    quern_add_answer(text, sizeof text, platform, device, CL_PLATFORM_VERSION);
    quern_add_answer(text, sizeof text, NULL, device, CL_DEVICE_NAME);
    quern_add_answer(text, sizeof text, NULL, device, CL_DRIVER_VERSION);
    return quern_copy(text);
}

static inline bool quern_text_passes(cl_device_id device, const quern_test *test) {
    size_t length = 0;
    char *text;
    bool passes;
    if (clGetDeviceInfo(device, test->query, 0, NULL, &length) != CL_SUCCESS) return false;
    text = (char *)calloc(length + 1, 1);
    passes = text && clGetDeviceInfo(device, test->query, length, text, NULL) == CL_SUCCESS &&
             (test->kind == QUERN_HAS_WORD ? quern_lists(text, test->text)
                                           : strstr(text, test->text) != NULL);
    free(text);
    return passes;
}

static inline bool quern_number_passes(cl_device_id device, const quern_test *test) {
    size_t size = 0;
    cl_ulong number = 0;
    cl_uint narrow;
    if (clGetDeviceInfo(device, test->query, sizeof number, &number, &size) != CL_SUCCESS) {
        return false;
    }
    memcpy(&narrow, &number, sizeof narrow);
    if (size == sizeof narrow) number = narrow;
    if (test->kind == QUERN_EQUALS) return number == test->number;
    if (test->kind == QUERN_AT_LEAST) return number >= test->number;
    return (number & test->number) == test->number;
}

static inline bool quern_passes(cl_device_id device, const quern_entry *entry, int row) {
    const quern_test *test = &entry->tests[row];
    int passed = 0;
    for (int i = 0; i < test->parts.count; i++) {
        passed += quern_passes(device, entry, entry->lists[test->parts.first + i]);
    }
    switch (test->kind) {
    case QUERN_ALL: return passed == test->parts.count;
    case QUERN_ANY: return passed > 0;
    case QUERN_NOT: return passed == 0;
    case QUERN_HAS_WORD:
    case QUERN_CONTAINS: return quern_text_passes(device, test);
    default: return quern_number_passes(device, test);
    }
}

/* The first that is for the device, or else the very first. */
static inline const quern_schedule *quern_schedule_of(const quern_host *host,
                                                      const quern_entry *entry) {
    for (int i = 0; i < entry->schedule_count; i++) {
        const quern_schedule *schedule = &entry->schedules[i];
        if (quern_passes(host->device, entry, schedule->devices)) return schedule;
    }
    return entry->schedules;
}

static inline quern_status quern_check_needs(quern_host *host, const quern_entry *entry,
                                             quern_rows needs) {
    for (int row = needs.first; row < needs.first + needs.count; row++) {
        if (quern_passes(host->device, entry, entry->rules[row].test)) continue;
        return QUERN_FAIL(host, QUERN_UNSUPPORTED, "`%s` needs %s, which the device lacks",
                          entry->name, entry->rules[row].text);
    }
    return QUERN_OK;
}

/* Those that apply, in a string for the caller to free. */
static inline char *quern_join_options(const quern_host *host, const quern_entry *entry,
                                       quern_rows options) {
    const int end = options.first + options.count;
    size_t size = 1;
    char *joined;
    for (int row = options.first; row < end; row++) size += strlen(entry->rules[row].text) + 1;
    joined = (char *)calloc(size, 1);
    for (int row = options.first; joined && row < end; row++) {
        const size_t used = strlen(joined);
        if (!quern_passes(host->device, entry, entry->rules[row].test)) continue;
        snprintf(joined + used, size - used, "%s%s", used ? " " : "", entry->rules[row].text);
    }
    return joined;
}

#endif /* QUERN_DEVICE_H */
