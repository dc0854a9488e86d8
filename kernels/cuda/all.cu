// Every kernel is a template, so a compilation holds only the one that it names.
#define ON_DEVICE

#include "../curves.hpp"
#include "../differences.hpp"
#include "../keys.hpp"
#include "../matrix.hpp"
#include "../point_vectors.hpp"
#include "../vectors.hpp"
#include "affine.cuh"
#include "msm.cuh"
#include "ntt.cuh"
#include "sort.cuh"
