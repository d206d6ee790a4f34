/* ports.h: a function's inputs and outputs as callers see them, and callers' tensors checked against them. */
#pragma once

#include "ir/ir.h"

an_dtype an_dtype_from_public(anneal_dtype dtype);
/* Only for the types that have a public name. */
anneal_dtype an_dtype_to_public(an_dtype dtype);

an_type an_ports_type_of(const anneal_port *port);
/* For an input that nobody gave: its default shape, if it has one, and elements that suit most programs. */
bool an_ports_usual_type(const anneal_port *port, an_type *out);
void an_ports_invent_elements(const an_type *type, void *data);

/* Fills in the ports, and makes room for the tensors of an evaluation. False if memory ran out. */
bool an_ports_describe(anneal_program *program, const an_func *func);
/* Checks a caller's tensors against the ports, and puts them in `program->inputs`. */
an_code an_ports_bind_inputs(anneal_program *program, const anneal_tensor *given, size_t count, an_error *error);
/* The same check for tensors that need not exist yet: they have no data, and -1 for a size that is not known. It needs
 * no lock. */
an_code an_ports_check_inputs(const anneal_program *program, const anneal_tensor *given, size_t count, an_error *error);
