/* A signature as constant tables, and the state of a call that works through one. */

#ifndef QUERN_TABLES_H
#define QUERN_TABLES_H

#include "api.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define QUERN_MAP_RANK 6
#define QUERN_FULL_ALIGNMENT 128
#define QUERN_FAULT_WORDS 3
#define QUERN_FAULT_RECORDS 64
#define QUERN_LOG_CAPACITY 32
#define QUERN_CHANNEL_TYPES 3

#define QUERN_TRY(action)                        \
    do {                                         \
        const quern_status outcome = (action);   \
        if (outcome != QUERN_OK) return outcome; \
    } while (0)

/* Consecutive rows of a table. */
typedef struct quern_rows {
    int first, count;
} quern_rows;

typedef enum quern_operator {
    QUERN_CONSTANT,  /* `left` */
    QUERN_NAME,      /* name number `left` */
    QUERN_STRIDE,    /* of operand `left`, along dimension `right` from the innermost */
    QUERN_OFFSET,    /* of operand `left` */
    QUERN_ALIGNMENT, /* of operand `left` */
    /* The rest apply to the formulas in rows `left` and `right`. */
    QUERN_ADD, QUERN_SUB, QUERN_MUL, QUERN_DIV, QUERN_REM, QUERN_CEIL_DIV, QUERN_CEIL_LOG2,
    QUERN_MIN, QUERN_MAX, QUERN_SHL, QUERN_SHR, QUERN_BIT_AND, QUERN_BIT_OR, QUERN_BIT_XOR,
    QUERN_EQ, QUERN_NE, QUERN_LT, QUERN_LE, QUERN_GT, QUERN_GE, QUERN_AND, QUERN_OR
} quern_operator;

typedef struct quern_formula {
    quern_operator op;
    int64_t left, right;
    const char *text;
    /* Whether its value can change during a call. */
    bool varies;
} quern_formula;

typedef enum quern_test_kind {
    QUERN_EQUALS, QUERN_AT_LEAST, QUERN_HAS_BITS, /* the answer to `query`, against `number` */
    QUERN_HAS_WORD, QUERN_CONTAINS,               /* the same, against `text` */
    QUERN_ALL, QUERN_ANY, QUERN_NOT               /* of the tests that `parts` lists */
} quern_test_kind;

/* Something that is true or false of a device. */
typedef struct quern_test {
    quern_test_kind kind;
    cl_device_info query;
    cl_ulong number;
    const char *text;
    quern_rows parts;
} quern_test;

/* A need, or an option for the driver, with the row of its test. */
typedef struct quern_rule {
    const char *text;
    int test;
} quern_rule;

typedef enum quern_kind {
    QUERN_VALUE,
    QUERN_TENSOR,
    QUERN_ELEMENT, /* a tensor of the shape that a map's tensors share */
    QUERN_IMAGE,
    QUERN_SAMPLER
} quern_kind;

enum {
    QUERN_OUT = 1,
    QUERN_INOUT = 2,
    QUERN_PIXELS_ONLY = 4,
    QUERN_NEAREST_ONLY = 8,
    QUERN_BY_VALUE = 16 /* one struct, which kernels read from a buffer */
};

/* A parameter, or a scratch tensor. */
typedef struct quern_declaration {
    const char *name, *type;
    quern_kind kind;
    int flags;
    quern_scalar scalar;
    /* Or the bytes of a struct. Only that has a name and an alignment here. */
    int lanes;
    const char *record;
    int alignment;
    quern_rows extents;
    cl_mem_object_type image;
    /* The name that holds an integer parameter's value, or -1. */
    int value_name;
    /* The number of a scratch tensor's first buffer, which others may have at other times. */
    int buffer;
} quern_declaration;

/* What each kind of step makes of its subject, its formulas and its children. */
typedef enum quern_action {
    QUERN_REQUIRE,     /* a condition */
    QUERN_ALLOCATE,    /* an operand; its extents; a QUERN_KEEP, if it can be kept */
    QUERN_KEEP,        /* its form as the text; its key; the operands that it is made from */
    QUERN_OTHERWISE,   /* it follows that, with the conditions for when the tensor is not kept */
    QUERN_COMPLETE,    /* an operand that can be kept, and has now been filled */
    QUERN_REPEAT,      /* a name; its start and end; the steps to repeat */
    QUERN_LOOP,        /* the steps to repeat */
    QUERN_BREAK,       /* how many loops to leave */
    QUERN_IF,          /* a condition, or else an operand to read; two arms */
    QUERN_IF_ALL,      /* conditions, as of a variant; two arms */
    QUERN_LOG,         /* a flag; in place of formulas, a quern_exit; the arm that stays */
    QUERN_ARM,         /* its steps */
    QUERN_SWAP,        /* an operand; its one child has the other */
    QUERN_STAGE,       /* sizes that must fit 32 bits; variants */
    QUERN_VARIANT,     /* conditions; allocations, dispatches and completions */
    QUERN_DISPATCH,    /* a function; its global size; its arguments, which are the kinds below */
    QUERN_PASS_OPERAND,
    QUERN_PASS_I32,
    QUERN_PASS_I64,
    QUERN_PASS_PACKED, /* arguments of the three kinds above, for one buffer */
    QUERN_PASS_TEXELS, /* an operand; in place of formulas, log2 of the bytes of a channel */
    QUERN_PASS_TABLE,  /* a table */
    QUERN_PASS_LOCAL,  /* a size in bytes */
    QUERN_PASS_FAULT_RECORD
} quern_action;

/* A place in the source, and the calls that led there as the end of a message. */
typedef struct quern_location {
    const char *position, *calls;
} quern_location;

typedef struct quern_step {
    quern_action action;
    int subject;
    quern_rows formulas, children;
    const char *text;
    quern_location location;
} quern_step;

/* The positions in the list that describes a way out of a loop, which the host may learn of late:
 * the log's operand, the name of its length, the value of the flag that leaves, and how many loops. */
typedef enum quern_exit {
    QUERN_EXIT_LOG, QUERN_EXIT_LENGTH, QUERN_EXIT_WHEN, QUERN_EXIT_LOOPS
} quern_exit;

/* What one driver made of a function. */
typedef struct quern_binary {
    /* The platform's version, the device's name and the driver's version, a line each. */
    const char *driver;
    const unsigned char *bytes;
    size_t size;
} quern_binary;

typedef struct quern_function {
    /* The digest is of its lines. */
    const char *name, *digest;
    quern_rows lines, binaries;
    /* Those of its variant. `retry` is the options for once the driver has failed, if they differ,
     * and `added` is those of them that are new. */
    quern_rows needs, options, retry, added;
    /* Zeros leave the work-group size to the driver. */
    size_t local[3];
    cl_ulong local_bytes;
    /* Whether its stage can no longer start again with another variant, once it is enqueued. */
    bool has_effects;
    /* The operand that can be kept, and is all that it writes, or -1. */
    int fills;
} quern_function;

/* Constants that a kernel reads from a buffer. */
typedef struct quern_table {
    const void *scalars;
    size_t bytes;
} quern_table;

/* `message` is a format that takes the two details of the fault record, or fewer. */
typedef struct quern_fault {
    const char *message;
    quern_location location;
} quern_fault;

/* How an entry point runs on the devices that pass a test. */
typedef struct quern_schedule {
    int devices;
    quern_rows needs, steps, faults;
} quern_schedule;

typedef struct quern_entry {
    const char *name;
    /* How many of x, y and z a map takes, or -1 for a kernel. */
    int coordinates;
    /* Parameters come first among the operands. A map's extents are its first names. */
    int parameter_count, operand_count, name_count, schedule_count, formula_count, function_count;
    quern_rows requirements;
    const quern_schedule *schedules;
    const quern_test *tests;
    const quern_rule *rules;
    const quern_declaration *declarations;
    const quern_formula *formulas;
    /* Rows of `formulas` or of `tests`. Every list of either is a run of these. */
    const int *lists;
    const quern_step *steps;
    const quern_function *functions;
    const quern_table *tables;
    const quern_fault *faults;
    const char *const *lines;
    const quern_binary *binaries;
} quern_entry;

/* What a kernel has for one argument. */
typedef struct quern_held {
    /* A buffer that was made for it. Kernels keep none alive. */
    cl_mem buffer;
    /* The value of a formula, which need not be set again. */
    bool has_number;
    int64_t number;
} quern_held;

/* The ways in which a driver can get a function, in the order that they are tried. */
typedef enum quern_route {
    QUERN_FROM_BINARY, QUERN_FROM_SOURCE, QUERN_FROM_RETRY, QUERN_NO_ROUTE
} quern_route;

/* A function that the driver has been asked to build, unless `function` is null. */
typedef struct quern_kernel {
    const quern_function *function;
    /* Null if it does not build, and then `failure` says why. */
    cl_kernel handle;
    char *failure;
    quern_route untried;
    size_t largest_group;
    quern_held *arguments;
    int argument_count;
} quern_kernel;

/* An entry point that has been called, and whose needs the device meets. */
typedef struct quern_loaded {
    const quern_entry *entry;
    const quern_schedule *schedule;
    /* One for each function. */
    quern_kernel *kernels;
    int function_count;
    struct quern_loaded *next;
} quern_loaded;

/* A program for the cache. Some drivers finish compiling only at the first launch. */
typedef struct quern_unsaved {
    cl_program program;
    char *path;
    struct quern_unsaved *next;
} quern_unsaved;

typedef struct quern_warning {
    char *text;
    struct quern_warning *next;
} quern_warning;

typedef struct quern_buffer {
    cl_mem memory;
    size_t bytes;
    /* The images that show it as texels, for each type of channel that has been wanted. */
    cl_mem texels[QUERN_CHANNEL_TYPES];
} quern_buffer;

/* The bytes that a buffer or an image is made of. */
typedef struct quern_storage {
    /* The object that it is a part of, or else itself, and where in that it starts. */
    cl_mem root;
    size_t origin, size;
    /* The host's memory that it uses, or zero. */
    uintptr_t address;
} quern_storage;

typedef struct quern_constant {
    quern_buffer buffer;
    quern_storage storage;
    struct quern_constant *next;
} quern_constant;

/* A scratch tensor that is made only from constants. */
typedef struct quern_form {
    quern_buffer buffer;
    const char *name;
    /* The addresses of so many quern_constants, and then the signature's key. */
    int64_t *key;
    int sources, length;
    uint64_t hash;
    struct quern_form *next;
} quern_form;

/* Calls of one entry point in a row share a fault record. */
typedef struct quern_record {
    cl_mem memory;
    const quern_loaded *loaded;
} quern_record;

struct quern_host {
    cl_context context;
    cl_command_queue queue;
    cl_device_id device;
    cl_ulong local_bytes, largest_buffer;
    size_t largest_group[3];
    /* As in a quern_binary. */
    char *driver;
    quern_loaded *loaded;
    char *cache;
    quern_unsaved *unsaved;
    quern_constant *constants;
    quern_form *forms;
    cl_ulong kept_bytes, kept_limit;
    bool is_preparing;
    quern_observer *observer;
    void *observer_data;
    /* Those that have been given. */
    quern_warning *warnings;
    /* Reused from call to call, which an in-order queue makes safe. */
    quern_buffer *scratch;
    int scratch_count;
    /* Where a map reads the inputs that its result overwrites. */
    quern_buffer snapshot;
    /* Stands in for the buffer of an empty tensor. */
    cl_mem spare;
    quern_record records[QUERN_FAULT_RECORDS];
    int records_in_use;
    /* The first fault found since the last wait, if any, and its details. */
    const quern_fault *fault;
    cl_int fault_details[2];
    /* Where a read that nobody waits for can always land. */
    cl_int fault_site;
    char message[2048];
};

/* A parameter's argument, or a scratch tensor. */
typedef struct quern_operand {
    /* Whether there is an argument, or else an output to allocate. */
    bool is_given;
    /* As the caller sees it. Only the shape and the buffer of an image count. */
    quern_tensor whole;
    /* As kernels index it: without an axis for lanes, and folded for a map. */
    quern_tensor elements;
    /* The address of element zero, counted from some fully aligned one. */
    uint64_t address;
    /* What it takes now, and the most that a scratch tensor has needed from the pool. */
    size_t bytes, most_bytes;
    /* The number of the pool's buffer that it now has, unless it has a form. */
    int buffer;
    /* The call owns this until it is filled. */
    quern_form *form;
    bool is_filled;
    quern_constant *constant;
    /* It holds the images that show a parameter's buffer during the call. */
    quern_buffer shown;
    /* Whether it is an input of a map and the result too, and so is read from the snapshot. */
    bool is_overwritten;
    /* The caller's struct, if it is passed by value. */
    const void *contents;
    quern_sampler sampler;
    cl_sampler sampler_handle;
    unsigned char value[128];
} quern_operand;

typedef struct quern_name {
    bool is_known;
    int64_t value;
    /* The parameter whose shape gave the value, if one did. */
    const char *origin;
    /* Whether a formula has used it, other than to hand it to a kernel. */
    bool is_consulted;
} quern_name;

/* The value of a formula, and the bits that its steps are known to fit, or zero if it is unknown. */
typedef struct quern_memo {
    int64_t value;
    int bits;
} quern_memo;

typedef struct quern_call {
    quern_host *host;
    const quern_entry *entry;
    const quern_loaded *loaded;
    quern_operand *operands;
    quern_name *names;
    /* One for each formula, once the arguments are bound. */
    quern_memo *memos;
    /* Those in hand. */
    const quern_step *stage, *variant;
    /* How many flags are in the log, and for each the buffers that the operands then had. */
    int unread, *history;
    /* Whether some launch has taken the fault record. */
    bool can_fault;
    /* Whether the variant in hand has enqueued something with effects. */
    bool is_committed;
    /* How many flags the rehearsal has met. */
    int guesses;
    /* How many loops remain to be left. */
    int leaving;
} quern_call;

/* Adds to the message, as much as fits. */
static inline void quern_say(quern_host *host, const char *format, ...) {
    const size_t used = strlen(host->message);
    va_list values;
    va_start(values, format);
    vsnprintf(host->message + used, sizeof host->message - used, format, values);
    va_end(values);
}

/* Starts a new message, and gives `status`. */
#define QUERN_FAIL(host, status, ...) \
    ((host)->message[0] = '\0', quern_say((host), __VA_ARGS__), (status))

#define QUERN_REFUSE(call, ...) QUERN_FAIL((call)->host, QUERN_BAD_ARGUMENT, __VA_ARGS__)

static inline quern_status quern_check(quern_host *host, cl_int code, const char *doing) {
    if (code == CL_SUCCESS) return QUERN_OK;
    return QUERN_FAIL(host, QUERN_DRIVER_ERROR, "OpenCL error %d while %s", (int)code, doing);
}

static inline quern_status quern_check_memory(quern_host *host, const void *memory) {
    return memory ? QUERN_OK : QUERN_FAIL(host, QUERN_DRIVER_ERROR, "out of host memory");
}

/* FNV-1a, which finds damage and tells keys apart. Start from QUERN_HASH. */
#define QUERN_HASH UINT64_C(0xcbf29ce484222325)
static inline uint64_t quern_hash(uint64_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    }
    return hash;
}

/* For the caller to free. Null if there is no memory. */
static inline char *quern_copy(const char *text) {
    char *copy = (char *)malloc(strlen(text) + 1);
    return copy ? strcpy(copy, text) : NULL;
}

/* Adds a place in the source to the message of a failure. */
static inline quern_status quern_at(quern_host *host, quern_status status,
                                    quern_location location) {
    char cause[sizeof host->message];
    if (status == QUERN_OK) return status;
    memcpy(cause, host->message, sizeof cause);
    return QUERN_FAIL(host, status, "%s: %s%s", location.position, cause, location.calls);
}

static inline const char *quern_scalar_name(quern_scalar scalar) {
    static const char *const names[] = {"bool", "i8",  "i16", "i32", "i64", "u8",  "u16",
                                        "u32",  "u64", "f16", "f32", "f64", "bf16"};
    return (unsigned)scalar <= QUERN_BF16 ? names[scalar] : "an unknown type";
}

static inline int64_t quern_scalar_size(quern_scalar scalar) {
    static const int64_t sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 2};
    return sizes[scalar];
}

#endif /* QUERN_TABLES_H */
