// Package lrca learns a telescope's point-spread function (PSF) across field
// position and wavelength from noisy, undersampled, broadband images of stars.
//
// [ReadStars] reads the stars, [Fit] makes a [Model] of them, [Model.Draw] gives
// the PSF at a position for a wavelength or a spectrum, and [Diagnose] compares a
// model with stars. [Model.Write] and [ReadModel] keep a model in a FITS file.
//
// # Conventions
//
// Positions are 1-based detector pixels, with x along the fast axis. Wavelengths
// are in nm. An SED counts detected photons, so it includes the throughput.
//
// A stamp of side n is n rows of n samples, x fastest, with the PSF centred on
// sample [n/2][n/2]. It includes the pixel response. Its samples are fractions of
// the model's total flux, so a cropped stamp sums to less than 1.
package lrca
