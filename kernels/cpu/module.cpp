// The host kernels as a Python module. Each has the name and the arguments that NVRTC gives it.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <string>

// This comes first, since it replaces a product that the others use.
#include "quadratic.hpp"
// The kernels.
#include "../differences.hpp"
#include "../keys.hpp"
#include "../point_vectors.hpp"
#include "../vectors.hpp"
#include "decode.hpp"
#include "msm.hpp"
#include "ntt.hpp"
#include "pairing.hpp"
#include "points.hpp"
#include "short_msm.hpp"
#include "short_product.hpp"
#include "witness.hpp"

namespace nb = nanobind;

// How Python passes a parameter: a pointer as a contiguous array or None, anything else as it is.
template <class T>
struct Parameter {
  using Passed = T;
  static T value(T passed) { return passed; }
  static auto annotation() { return nb::arg(); }
};

template <class T>
struct Parameter<T*> {
  using Passed = std::conditional_t<std::is_const_v<T>, nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>,
                                    nb::ndarray<nb::c_contig, nb::device::cpu>>;
  static T* value(const Passed& array) { return array.is_valid() ? static_cast<T*>(array.data()) : nullptr; }
  // Writing to a converted copy would lose the result.
  static auto annotation() { return nb::arg().noconvert().none(); }
};

template <class... Args>
void bind(nb::module_& module, const std::string& name, void (*kernel)(Args...)) {
  module.def(
      name.c_str(),
      [kernel](const typename Parameter<Args>::Passed&... args) {
        nb::gil_scoped_release released;
        kernel(Parameter<Args>::value(args)...);
      },
      Parameter<Args>::annotation()...);
}

#define BIND(space, kernel) bind(module, #kernel "<" + field + ">", space::kernel<F>)

template <class F>
void bind_scalars(nb::module_& module, const std::string& field) {
  BIND(, outer_product), BIND(, multiply), BIND(, combine), BIND(, bit_reverse), BIND(, first_difference);
  BIND(, keep_members), BIND(, rank_places), BIND(, apply_matrix), BIND(, evaluate_rows);
  BIND(, pack_flags), BIND(, list_rows), BIND(, cross_rows), BIND(cpu, ntt), BIND(cpu, differentiate);
}

template <class F, class Scalar>
void bind_group(nb::module_& module, const std::string& field) {
  bind(module, "short_msm<" + field + ">", cpu::short_msm<F, Scalar>);
  BIND(, decode_points), BIND(, check_points), BIND(, encode_points), BIND(, tabulate_base),
      BIND(cpu, multiply_base), BIND(, normalise);
  BIND(cpu, msm), BIND(cpu, subset_sum), BIND(cpu, join_windows), BIND(cpu, decode_points_from);
}

template <class F>
void bind_single_points(nb::module_& module, const std::string& field) {
  BIND(bn254::Pairing, images), BIND(cpu, add_points);
}

template <class F>
void bind_point_vectors(nb::module_& module, const std::string& field) {
  BIND(, lift_points), BIND(, multiply_points), BIND(, add_subtract_points), BIND(, sum_points);
}

template <class F>
void bind_pairing_values(nb::module_& module, const std::string& field) {
  BIND(cpu, pairing_products), BIND(cpu, product_of_powers), BIND(cpu, quotient);
  BIND(cpu, is_in_target_group);
}

NB_MODULE(_native, module) {
  module.def("set_threads", [](unsigned count) { thread_limit = std::max(count, 1u); });
  nb::enum_<Instructions>(module, "Instructions")
      .value("PORTABLE", Instructions::PORTABLE)
      .value("ADX", Instructions::ADX)
      .value("AVX2", Instructions::AVX2)
      .value("IFMA", Instructions::IFMA);
  module.def("limit_instructions",
             [](Instructions most) { return instructions = std::min(most, best_instructions()); });
  module.def("instructions", [] { return instructions; });
  bind_scalars<bls12_381::Fr>(module, "bls12_381::Fr");
  bind_group<bls12_381::Fq, bls12_381::Fr>(module, "bls12_381::Fq");
  bind_group<bls12_381::Fq2, bls12_381::Fr>(module, "bls12_381::Fq2");
  bind_point_vectors<bls12_381::Fq>(module, "bls12_381::Fq");
  bind(module, "solve<bls12_381::Fr>", cpu::solve<bls12_381::Fr>);
  bind(module, "fold_points<bls12_381::Fq>", cpu::fold_points<bls12_381::Fq>);
  bind(module, "fold_points<bls12_381::Fq2>", cpu::fold_points<bls12_381::Fq2>);
  bind_pairing_values<bls12_381::Pairing>(module, "bls12_381::Pairing");

  bind_scalars<bn254::Fr>(module, "bn254::Fr");
  bind_group<bn254::Fq, bn254::Fr>(module, "bn254::Fq");
  bind_group<bn254::Fq2, bn254::Fr>(module, "bn254::Fq2");
  bind_single_points<bn254::Fq>(module, "bn254::Fq");
  bind_single_points<bn254::Fq2>(module, "bn254::Fq2");
  bind(module, "is_in_g2", bn254::Pairing::is_in_g2);
  bind(module, "short_product", cpu::short_product<bn254::Pairing>);
  bind(module, "tabulate_lines", cpu::LineTable<bn254::Pairing>::make);
  module.attr("LINE_TABLE_BYTES") = sizeof(cpu::LineTable<bn254::Pairing>);
}
