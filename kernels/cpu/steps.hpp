// The steps that give a template's wires their values. See engine/r1cs/template.py.
#pragma once

#include "../platform.hpp"

namespace cpu {

enum Step : u32 { SOLVE_BIT, SOLVE_NUMBER, SOLVE_NEGATED_NUMBER, ADD_WORDS, DECOMPOSE };

}  // namespace cpu
