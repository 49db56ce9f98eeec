/* Evaluating formulas, whose arithmetic never wraps. */

#ifndef QUERN_FORMULA_H
#define QUERN_FORMULA_H

#include "tables.h"

/* Each of these gives false, and leaves `*result` alone, if the result does not fit. */
static inline bool quern_add(int64_t a, int64_t b, int64_t *result) {
    if (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b) return false;
    *result = a + b;
    return true;
}

static inline bool quern_subtract(int64_t a, int64_t b, int64_t *result) {
    if (b > 0 ? a < INT64_MIN + b : a > INT64_MAX + b) return false;
    *result = a - b;
    return true;
}

static inline bool quern_multiply(int64_t a, int64_t b, int64_t *result) {
    if (a > 0 && (b > 0 ? a > INT64_MAX / b : b < INT64_MIN / a)) return false;
    if (a < 0 && (b > 0 ? a < INT64_MIN / b : b < INT64_MAX / a)) return false;
    *result = a * b;
    return true;
}

static inline int64_t quern_ceil_log2(int64_t a) {
    int64_t bits = 0;
    while (a > 1 && (a - 1) >> bits) bits++;
    return bits;
}

/* A divisor is not zero. */
static inline bool quern_apply(quern_operator op, int64_t a, int64_t b, int64_t *result) {
    if ((op == QUERN_DIV || op == QUERN_CEIL_DIV) && b == -1) return quern_subtract(0, a, result);
    switch (op) {
    case QUERN_ADD: return quern_add(a, b, result);
    case QUERN_SUB: return quern_subtract(a, b, result);
    case QUERN_MUL: return quern_multiply(a, b, result);
    case QUERN_SHL: return quern_multiply(a, (int64_t)1 << (b & 31), result);
    case QUERN_SHR: *result = a < 0 ? ~(~a >> (b & 31)) : a >> (b & 31); break;
    case QUERN_DIV: *result = a / b; break;
    case QUERN_REM: *result = b == -1 ? 0 : a % b; break;
    case QUERN_CEIL_DIV: *result = a / b + (a % b != 0 && (a < 0) == (b < 0)); break;
    case QUERN_CEIL_LOG2: *result = quern_ceil_log2(a); break;
    case QUERN_MIN: *result = a < b ? a : b; break;
    case QUERN_MAX: *result = a > b ? a : b; break;
    case QUERN_BIT_AND: *result = a & b; break;
    case QUERN_BIT_OR: *result = a | b; break;
    case QUERN_BIT_XOR: *result = a ^ b; break;
    case QUERN_EQ: *result = a == b; break;
    case QUERN_NE: *result = a != b; break;
    case QUERN_LT: *result = a < b; break;
    case QUERN_LE: *result = a <= b; break;
    case QUERN_GT: *result = a > b; break;
    case QUERN_GE: *result = a >= b; break;
    case QUERN_AND: *result = a && b; break;
    default: *result = a || b; break;
    }
    return true;
}

/* The value of a formula, or else a format for what is wrong and the part that it is wrong with. */
typedef struct quern_outcome {
    int64_t value;
    const char *problem, *part;
} quern_outcome;

static inline quern_outcome quern_work_out(const quern_call *call, const quern_formula *formula,
                                           int bits);

/* A call works out only once whatever does not vary. */
static inline quern_outcome quern_evaluate(const quern_call *call, const quern_formula *formula,
                                           int bits) {
    quern_memo *memo = call->memos ? &call->memos[formula - call->entry->formulas] : NULL;
    quern_outcome outcome = {0, NULL, NULL};
    if (memo && memo->bits && memo->bits <= bits) {
        outcome.value = memo->value;
        return outcome;
    }
    outcome = quern_work_out(call, formula, bits);
    if (memo && !formula->varies && !outcome.problem) {
        memo->value = outcome.value;
        memo->bits = bits;
    }
    return outcome;
}

static inline quern_outcome quern_work_out(const quern_call *call, const quern_formula *formula,
                                           int bits) {
    quern_outcome result = {0, NULL, formula->text}, left, right;
    const quern_tensor *tensor;
    uint64_t address;
    switch (formula->op) {
    case QUERN_CONSTANT: result.value = formula->left; return result;
    case QUERN_NAME:
        result.value = call->names[formula->left].value;
        call->names[formula->left].is_consulted = true;
        if (!call->names[formula->left].is_known) result.problem = "`%s` has no value";
        return result;
    case QUERN_STRIDE:
        tensor = &call->operands[formula->left].elements;
        result.value = tensor->strides[tensor->rank - 1 - formula->right];
        return result;
    case QUERN_OFFSET: result.value = call->operands[formula->left].elements.offset; return result;
    case QUERN_ALIGNMENT:
        address = call->operands[formula->left].address | QUERN_FULL_ALIGNMENT;
        result.value = (int64_t)(address & (~address + 1));
        return result;
    default: break;
    }
    left = quern_evaluate(call, &call->entry->formulas[formula->left], bits);
    if (left.problem) return left;
    if (formula->op == (left.value ? QUERN_OR : QUERN_AND)) {
        result.value = left.value != 0;
        return result;
    }
    right = quern_evaluate(call, &call->entry->formulas[formula->right], bits);
    if (right.problem) return right;
    if (right.value == 0 && formula->op >= QUERN_DIV && formula->op <= QUERN_CEIL_DIV) {
        result.problem = "division by zero in `%s`";
    } else if (!quern_apply(formula->op, left.value, right.value, &result.value) ||
               (bits == 32 && (result.value < INT32_MIN || result.value > INT32_MAX))) {
        result.problem = "`%s` overflows";
    }
    return result;
}

static inline const quern_formula *quern_listed(const quern_call *call, quern_rows list, int at) {
    return &call->entry->formulas[call->entry->lists[list.first + at]];
}

/* A condition that cannot be evaluated does not hold. */
static inline bool quern_all_hold(const quern_call *call, quern_rows conditions) {
    for (int i = 0; i < conditions.count; i++) {
        const quern_outcome outcome = quern_evaluate(call, quern_listed(call, conditions, i), 64);
        if (outcome.problem || !outcome.value) return false;
    }
    return true;
}

/* Ends the message with the values that went into a formula: ", with H = 5 and W = 4". */
static inline void quern_explain_from(const quern_call *call, const quern_formula *formula,
                                      const char *start) {
    if (formula->op >= QUERN_ADD) {
        quern_explain_from(call, &call->entry->formulas[formula->left], start);
        quern_explain_from(call, &call->entry->formulas[formula->right], start);
    } else if (formula->op != QUERN_CONSTANT) {
        const quern_outcome symbol = quern_evaluate(call, formula, 64);
        char label[128];
        snprintf(label, sizeof label, " %.100s = ", formula->text);
        if (symbol.problem || strstr(start, label)) return;
        quern_say(call->host, "%s%s%" PRId64, *start ? " and" : ", with", label, symbol.value);
    }
}

static inline void quern_explain(const quern_call *call, const quern_formula *formula) {
    quern_explain_from(call, formula, call->host->message + strlen(call->host->message));
}

/* Evaluates a formula that must have a value. `lead` is a format that takes `subject`. */
static inline quern_status quern_demand(const quern_call *call, const quern_formula *formula,
                                        int bits, const char *lead, const char *subject,
                                        int64_t *value) {
    const quern_outcome outcome = quern_evaluate(call, formula, bits);
    *value = outcome.value;
    if (!outcome.problem) return QUERN_OK;
    call->host->message[0] = '\0';
    quern_say(call->host, lead, subject);
    quern_say(call->host, outcome.problem, outcome.part);
    quern_explain(call, formula);
    return QUERN_BAD_ARGUMENT;
}

/* One extent of the tensor called `name`. */
static inline quern_status quern_extent(const quern_call *call, const char *name,
                                        const quern_formula *formula, int64_t *extent) {
    quern_status status = quern_demand(call, formula, 32, "in the extents of `%s`, ", name, extent);
    if (status == QUERN_OK && *extent < 0) {
        status = QUERN_REFUSE(call, "in the extents of `%s`, `%s` is negative (%" PRId64 ")", name,
                              formula->text, *extent);
        quern_explain(call, formula);
    }
    return status;
}

#endif /* QUERN_FORMULA_H */
