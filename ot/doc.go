// Package ot solves optimal-transport problems between discrete measures: exact
// transport, entropic transport and its divergence, barycenters, and displacement
// interpolation.
//
// A measure is a slice of non-negative masses. A [Geometry] says where they lie:
// on the pixels of a [Grid], at the points of two [Clouds], or anywhere, given a
// matrix of [Costs]. On grids and clouds the cost is the squared distance, in
// squared pixels or squared units of the coordinates.
//
// The entropic problem between a and b, with regularisation γ in units of cost, is
//
//	OTγ(a, b) = min ⟨C, π⟩ + γ·KL(π | a⊗b)   over plans π with marginals a and b,
//
// whose Gibbs kernel exp(−C/γ) is a Gaussian of variance γ/2.
//
// Functions leave their inputs untouched, return an error that wraps [ErrInput]
// for bad ones, and stop with the context's error when it is cancelled. Running
// out of iterations is no error: each result says whether it converged.
package ot
