/* eval.c: what the top level sets goes into the dict of globals. All other variables are on one stack, and a scope is
 * the part of it above a mark. A macro raises the floor too, so it sees the globals but not its caller's variables. */
#include "text/jinja/eval.h"

#include <stdlib.h>

#include "base/assert.h"
#include "text/jinja/collections.h"
#include "text/jinja/functions.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

enum { MAX_BINDINGS = 1 << 16 };
#define TOP_LEVEL SIZE_MAX

typedef struct {
    jinja_binding *items;
    size_t count, capacity;
} binding_stack;

typedef struct {
    jinja_run *run;
    jinja_value globals, out;
    binding_stack variables, arguments;
    size_t floor, scope; /* where the visible variables begin, and where the innermost scope's do */
} evaluator;

typedef enum { FLOW_NEXT, FLOW_BREAK, FLOW_CONTINUE } control_flow;

static jinja_value evaluate(evaluator *e, const jinja_node *node);
static control_flow execute(evaluator *e, const jinja_node *statements);

/* ---- Variables ---- */

static void push_binding(evaluator *e, binding_stack *stack, jinja_value name, jinja_value value) {
    if (stack->count == MAX_BINDINGS)
        an_jinja_fail(e->run, ANNEAL_LIMIT, "more variables or arguments than the limit of %d", MAX_BINDINGS);
    else if (!an_reserve(&stack->items, &stack->capacity, stack->count + 1, sizeof *stack->items))
        an_jinja_fail(e->run, ANNEAL_NO_MEMORY, "out of memory");
    else
        stack->items[stack->count++] = (jinja_binding){name, value};
}

static jinja_value *find_binding(evaluator *e, const binding_stack *stack, size_t from, jinja_value name) {
    for (size_t i = stack->count; i > from && an_jinja_spend(e->run, name.length); i--) {
        jinja_binding *binding = &stack->items[i - 1];
        if (binding->name.length == name.length && !memcmp(jinja_bytes(binding->name), jinja_bytes(name), name.length))
            return &binding->value;
    }
    return NULL;
}

/* So that a later failure can say what was missing. */
static jinja_value named(jinja_value value, const jinja_node *name) {
    if (value.kind == JINJA_UNDEFINED && !value.missing && name->name.kind == JINJA_STRING)
        value.missing = jinja_bytes(name->name);
    return value;
}

static jinja_value look_up(evaluator *e, const jinja_node *variable) {
    const jinja_value *found = find_binding(e, &e->variables, e->floor, variable->name);
    if (!found) found = an_jinja_get(e->run, e->globals, variable->name);
    if (found) return *found;
    const jinja_builtin *function = an_jinja_function(variable->name);
    return function ? (jinja_value){.kind = JINJA_BUILTIN, .builtin = function} : named(jinja_undefined(), variable);
}

static void define(evaluator *e, jinja_value name, jinja_value value) {
    jinja_value *old = find_binding(e, &e->variables, e->scope, name);
    if (old)
        *old = value;
    else if (e->scope == TOP_LEVEL)
        an_jinja_set(e->run, e->globals, name, value);
    else
        push_binding(e, &e->variables, name, value);
}

static void assign(evaluator *e, const jinja_node *target, jinja_value value) {
    if (!an_jinja_enter(e->run)) return;
    if (target->kind == NODE_VARIABLE) {
        define(e, target->name, value);
    } else if (target->kind == NODE_ATTRIBUTE) {
        jinja_value object = look_up(e, target->subject);
        if (object.kind == JINJA_NAMESPACE)
            an_jinja_set(e->run, object, target->name, value);
        else
            an_jinja_fail(e->run, ANNEAL_INVALID, "`%.*s` is not a namespace", JINJA_SHOW(target->subject->name));
    } else {
        jinja_value items = an_jinja_iterate(e->run, value);
        size_t count = 0;
        for (const jinja_node *part = target->items; part; part = part->next) {
            assign(e, part, jinja_at(items, count));
            count++;
        }
        if (count != items.length)
            an_jinja_fail(e->run, ANNEAL_INVALID, "expected %zu values to unpack, found %u", count, items.length);
    }
    jinja_leave(e->run);
}

/* Gives the outer scope, for close_scope. */
static size_t open_scope(evaluator *e) {
    size_t outer = e->scope;
    e->scope = e->variables.count;
    return outer;
}

static void close_scope(evaluator *e, size_t outer) {
    e->variables.count = e->scope;
    e->scope = outer;
}

/* ---- Calls ---- */

static jinja_value capture(evaluator *e, const jinja_node *body) {
    jinja_value outer_text = e->out;
    size_t outer = open_scope(e);
    e->out = jinja_empty(JINJA_STRING);
    execute(e, body);
    jinja_value text = e->out;
    close_scope(e, outer);
    e->out = outer_text;
    return text;
}

/* Leaves them on the stack of arguments, and gives where they begin. */
static size_t push_arguments(evaluator *e, const jinja_node *call) {
    size_t base = e->arguments.count;
    for (const jinja_node *node = call->items; node; node = node->next) {
        bool keyword = node->kind == NODE_KEYWORD;
        jinja_value value = evaluate(e, keyword ? node->subject : node);
        push_binding(e, &e->arguments, keyword ? node->name : jinja_empty(JINJA_STRING), value);
    }
    e->run->line = call->line;
    return base;
}

static jinja_value call_builtin(evaluator *e, const jinja_builtin *builtin, jinja_value self, size_t base) {
    size_t count = e->arguments.count - base;
    jinja_arguments arguments = {count ? &e->arguments.items[base] : NULL, count};
    e->arguments.count = base;
    return an_jinja_invoke(e->run, builtin, self, arguments);
}

static void bind_parameters(evaluator *e, const jinja_node *macro, size_t base) {
    size_t used = 0, next = base;
    for (const jinja_node *parameter = macro->items; parameter && jinja_step(e->run); parameter = parameter->next) {
        bool by_position = next < e->arguments.count && !e->arguments.items[next].name.length;
        const jinja_value *given =
            by_position ? &e->arguments.items[next].value : find_binding(e, &e->arguments, base, parameter->name);
        if (by_position) next++;
        if (given) used++;
        define(e, parameter->name, given ? *given : named(evaluate(e, parameter->subject), parameter));
    }
    if (base + used < e->arguments.count)
        an_jinja_fail(e->run, ANNEAL_INVALID, "the macro `%.*s` is given an argument that it does not take",
                      JINJA_SHOW(macro->name));
    e->arguments.count = base;
}

static jinja_value call_macro(evaluator *e, const jinja_node *macro, size_t base) {
    size_t floor = e->floor, outer = open_scope(e);
    e->floor = e->scope;
    bind_parameters(e, macro, base);
    jinja_value text = capture(e, macro->body);
    close_scope(e, outer);
    e->floor = floor;
    return text;
}

static jinja_value evaluate_call(evaluator *e, const jinja_node *node, jinja_value callee) {
    size_t base = push_arguments(e, node);
    if (callee.kind == JINJA_MACRO) return call_macro(e, callee.macro, base);
    if (callee.kind == JINJA_BUILTIN)
        return call_builtin(e, callee.builtin, callee.self ? *callee.self : jinja_undefined(), base);
    if (callee.kind != JINJA_UNDEFINED || !callee.missing) return an_jinja_wrong_kind(e->run, "()", callee);
    const char *what = node->subject->kind == NODE_VARIABLE ? "function" : "method";
    return an_jinja_refuse(e->run, what, jinja_literal(e->run, callee.missing));
}

/* ---- Expressions ---- */

static jinja_value evaluate_items(evaluator *e, const jinja_node *node) {
    jinja_value list = jinja_empty(node->kind == NODE_TUPLE ? JINJA_TUPLE : JINJA_LIST);
    for (const jinja_node *item = node->items; item; item = item->next) an_jinja_push(e->run, &list, evaluate(e, item));
    return list;
}

static jinja_value evaluate_dict(evaluator *e, const jinja_node *node) {
    jinja_value items = evaluate_items(e, node), dict = an_jinja_dict(e->run);
    for (size_t i = 0; i < items.length; i += 2) an_jinja_set(e->run, dict, jinja_at(items, i), jinja_at(items, i + 1));
    return dict;
}

static jinja_value evaluate_slice(evaluator *e, const jinja_node *node, jinja_value object) {
    jinja_value bounds[3];
    const jinja_node *bound = node->items;
    for (int i = 0; i < 3; i++) {
        bounds[i] = evaluate(e, bound);
        bound = bound->next;
    }
    return an_jinja_slice(e->run, object, bounds);
}

static jinja_value evaluate_item(evaluator *e, const jinja_node *node, jinja_value object) {
    jinja_value item = an_jinja_item(e->run, object, evaluate(e, node->other));
    return node->other->kind == NODE_CONSTANT ? named(item, node->other) : item;
}

static jinja_value evaluate_comparison(evaluator *e, const jinja_node *node, jinja_value left) {
    for (const jinja_node *part = node->items; part; part = part->next) {
        jinja_value right = evaluate(e, part->subject);
        if (!an_jinja_truth(an_jinja_apply(e->run, part->op, left, right))) return jinja_bool(false);
        left = right;
    }
    return jinja_bool(true);
}

static jinja_value evaluate_binary(evaluator *e, const jinja_node *node, jinja_value left) {
    if (node->op == JINJA_AND || node->op == JINJA_OR)
        return an_jinja_truth(left) == (node->op == JINJA_OR) ? left : evaluate(e, node->other);
    return an_jinja_apply(e->run, node->op, left, evaluate(e, node->other));
}

static jinja_value evaluate_sign(evaluator *e, const jinja_node *node, jinja_value number) {
    if (!jinja_is_number(number)) return an_jinja_wrong_kind(e->run, an_jinja_operator_name(node->op), number);
    return an_jinja_apply(e->run, JINJA_MULTIPLY, number, jinja_int(node->op == JINJA_ADD ? 1 : -1));
}

static jinja_value evaluate_builtin(evaluator *e, const jinja_node *node, jinja_value subject) {
    if (!node->builtin) return an_jinja_refuse(e->run, node->kind == NODE_FILTER ? "filter" : "test", node->name);
    return call_builtin(e, node->builtin, subject, push_arguments(e, node));
}

static jinja_value evaluate_node(evaluator *e, const jinja_node *node) {
    switch (node->kind) {
    case NODE_CONSTANT: return node->value;
    case NODE_VARIABLE: return look_up(e, node);
    case NODE_LIST:
    case NODE_TUPLE: return evaluate_items(e, node);
    case NODE_DICT: return evaluate_dict(e, node);
    case NODE_ATTRIBUTE: return named(an_jinja_attribute(e->run, evaluate(e, node->subject), node->name), node);
    case NODE_ITEM: return evaluate_item(e, node, evaluate(e, node->subject));
    case NODE_SLICE: return evaluate_slice(e, node, evaluate(e, node->subject));
    case NODE_CALL: return evaluate_call(e, node, evaluate(e, node->subject));
    case NODE_FILTER:
    case NODE_TEST: return evaluate_builtin(e, node, evaluate(e, node->subject));
    case NODE_NOT: return jinja_bool(!an_jinja_truth(evaluate(e, node->subject)));
    case NODE_SIGN: return evaluate_sign(e, node, evaluate(e, node->subject));
    case NODE_BINARY: return evaluate_binary(e, node, evaluate(e, node->subject));
    case NODE_COMPARISON: return evaluate_comparison(e, node, evaluate(e, node->subject));
    case NODE_CONDITIONAL:
        return evaluate(e, an_jinja_truth(evaluate(e, node->condition)) ? node->subject : node->other);
    case NODE_CAPTURE: return capture(e, node->body);
    case NODE_KEYWORD:
    case NODE_PRINT:
    case NODE_IF:
    case NODE_FOR:
    case NODE_SET:
    case NODE_MACRO:
    case NODE_BREAK:
    case NODE_CONTINUE:
    case NODE_PART: break;
    }
    AN_ASSERT(!"the node is an expression");
    return jinja_undefined();
}

/* An absent node is undefined. */
static jinja_value evaluate(evaluator *e, const jinja_node *node) {
    if (!node || !an_jinja_enter(e->run)) return jinja_undefined();
    uint32_t outer_line = e->run->line;
    e->run->line = node->line;
    jinja_value value = evaluate_node(e, node);
    e->run->line = outer_line;
    jinja_leave(e->run);
    return jinja_ok(e->run) ? value : jinja_undefined();
}

/* ---- Statements ---- */

static jinja_value loop_items(evaluator *e, const jinja_node *node) {
    jinja_value all = an_jinja_iterate(e->run, evaluate(e, node->subject)), kept = jinja_empty(JINJA_LIST);
    if (!node->condition) return all;
    for (size_t i = 0; i < all.length && jinja_ok(e->run); i++) {
        size_t outer = open_scope(e);
        assign(e, node->other, jinja_at(all, i));
        if (an_jinja_truth(evaluate(e, node->condition))) an_jinja_push(e->run, &kept, jinja_at(all, i));
        close_scope(e, outer);
    }
    return kept;
}

static control_flow execute_for(evaluator *e, const jinja_node *node) {
    jinja_value items = loop_items(e, node), name = jinja_literal(e->run, "loop");
    jinja_loop *loop = an_jinja_alloc(e->run, sizeof *loop);
    if (!loop) return FLOW_NEXT;
    loop->items = items;
    control_flow flow = FLOW_NEXT;
    bool finished_a_pass = false; /* Jinja runs the `else` unless some pass has reached the end of the body */
    for (size_t i = 0; i < items.length && flow != FLOW_BREAK && jinja_ok(e->run); i++) {
        size_t outer = open_scope(e);
        loop->index = i;
        define(e, name, (jinja_value){.kind = JINJA_LOOP, .loop = loop});
        assign(e, node->other, jinja_at(items, i));
        flow = execute(e, node->body);
        if (flow == FLOW_NEXT) finished_a_pass = true;
        close_scope(e, outer);
    }
    size_t outer = open_scope(e);
    flow = execute(e, finished_a_pass ? NULL : node->items);
    close_scope(e, outer);
    return flow;
}

static control_flow execute_statement(evaluator *e, const jinja_node *node) {
    switch (node->kind) {
    case NODE_BREAK: return FLOW_BREAK;
    case NODE_CONTINUE: return FLOW_CONTINUE;
    case NODE_FOR: return execute_for(e, node);
    case NODE_IF:
        for (const jinja_node *branch = node->items; branch; branch = branch->next)
            if (!branch->condition || an_jinja_truth(evaluate(e, branch->condition))) return execute(e, branch->body);
        break;
    case NODE_SET: assign(e, node->other, evaluate(e, node->subject)); break;
    case NODE_MACRO: define(e, node->name, (jinja_value){.kind = JINJA_MACRO, .macro = node}); break;
    case NODE_PRINT: an_jinja_append(e->run, &e->out, an_jinja_str(e->run, evaluate(e, node->subject))); break;
    default: AN_ASSERT(!"the node is a statement");
    }
    return FLOW_NEXT;
}

static control_flow execute(evaluator *e, const jinja_node *statements) {
    control_flow flow = FLOW_NEXT;
    if (!an_jinja_enter(e->run)) return flow;
    for (const jinja_node *node = statements; node && flow == FLOW_NEXT && jinja_step(e->run); node = node->next) {
        e->run->line = node->line;
        flow = execute_statement(e, node);
    }
    jinja_leave(e->run);
    return flow;
}

jinja_value an_jinja_render(jinja_run *run, const jinja_node *statements, jinja_value globals) {
    evaluator e = {.run = run, .globals = globals, .out = jinja_empty(JINJA_STRING), .scope = TOP_LEVEL};
    execute(&e, statements);
    free(e.variables.items);
    free(e.arguments.items);
    run->line = 0;
    return e.out;
}
