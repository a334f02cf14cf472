// Package likelihood compares stars with a PSF: it fits each star's nuisance parameters, learns
// the noise model and the robust weights, and expands χ² to second order about a [State].
package likelihood

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/star"
)

type matrix = forward.Matrix

func square(x float64) float64 { return x * x }

// Source is a usable star of the input.
type Source struct {
	*star.Star // with its Mask applied
	unmasked   *star.Star
	row        int // in the set
	// Orientation is its chip's. Warp takes an image from the axes of its Group to its pixels.
	Orientation forward.Orientation
	Warp        forward.Warp
	Group       int     // the index of the nearest of Dataset.Orientations
	sigma       float64 // the typical sky noise of a pixel; for sources without noise, that of all of them
	gain        float64 // 0 if unknown
}

// hasNoise reports whether the input gives the sky's noise.
func (s *Source) hasNoise() bool { return s.Weight != nil || s.Sigma > 0 }

// phase returns X, Y in pixels from the stamp's centre.
func (s *Source) phase() [2]float64 { return [2]float64{star.Phase(s.X), star.Phase(s.Y)} }

// Dataset is the input of a fit, and what it shows without a model. It does not change during the fit.
type Dataset struct {
	Set          *star.Set
	Sources      []Source           // sorted by group
	Covariates   []basis.Covariates // by source
	Orientations []forward.Orientation
	Distorted    bool // the sources' warps include the WCS's scale and shear
	Spectra      *Spectra
	Threads      int
	MinStars     int     // fewer used stars are an error
	FWHMPx       float64 // of the typical star's Gaussian
	typicalSigma float64
	// minSmoothness bounds Window.measureSmoothness for light that has passed through the optics.
	minSmoothness float32
}

// NewDataset places the usable stars in the field. [Dataset.Initialise] completes it.
// With distorted, the model is in the field's pixels, and the WCS's Jacobian takes it to each star's.
func NewDataset(set *star.Set, distorted bool, threads int) (*Dataset, error) {
	layout, err := set.Layout()
	if err != nil {
		return nil, err
	}
	d := &Dataset{Set: set, Distorted: distorted, Threads: threads, MinStars: star.MinStars, Sources: make([]Source, 0, set.Usable())}
	for row := range set.Stars {
		s := &set.Stars[row]
		if s.Dropped != "" {
			continue
		}
		orientation, remainderRad := layout.Orientation(s.Chip).Split()
		var warp forward.Warp
		if distorted {
			warp = layout.Distortion(s.Chip, s.X, s.Y)
		}
		if !slices.Contains(d.Orientations, orientation) {
			d.Orientations = append(d.Orientations, orientation)
		}
		d.Sources = append(d.Sources, Source{
			Orientation: layout.Orientation(s.Chip), Warp: warp.WithRotation(remainderRad),
			Star: applyMask(s), unmasked: s, row: row, Group: slices.Index(d.Orientations, orientation), gain: set.ChipOf(s).Gain,
		})
	}
	slices.SortStableFunc(d.Sources, func(a, b Source) int { return cmp.Compare(a.Group, b.Group) })
	for _, s := range d.Sources {
		position, err := layout.Field(s.Chip, s.X, s.Y)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", star.Label("star", s.ID, s.row), err)
		}
		d.Covariates = append(d.Covariates, basis.Covariates{Position: position, Chip: s.Chip, Exposure: s.Exposure})
	}
	return d, nil
}

// applyMask returns s with NaN in its Stamp where its Mask is set.
func applyMask(s *star.Star) *star.Star {
	masked := *s
	masked.Stamp = s.MaskedStamp()
	return &masked
}

// Window is the fitted part of a stamp. Both have the same central pixel.
type Window struct{ Nx, Ny int }

// Len returns the number of pixels.
func (w Window) Len() int { return w.Nx * w.Ny }

// Crop returns the part of w within radius pixels of its centre along each axis.
func (w Window) Crop(radius int) Window {
	return Window{min(w.Nx, 2*radius+1), min(w.Ny, 2*radius+1)}
}

// measureSmoothness returns the mean magnitude of pixel i's two neighbours over its own, along the axis where that is less.
func (w Window) measureSmoothness(values, weights []float32, i int) float32 {
	smoothness := float32(1)
	for _, axis := range [2]struct{ index, length, stride int }{{i % w.Nx, w.Nx, 1}, {i / w.Nx, w.Ny, w.Nx}} {
		var total, count float32
		for _, side := range [2]int{-1, 1} {
			if j := i + side*axis.stride; uint(axis.index+side) < uint(axis.length) && weights[j] > 0 {
				total += max(values[j], -values[j])
				count++
			}
		}
		if bound := count * max(values[i], -values[i]); total < smoothness*bound {
			smoothness = total / bound
		}
	}
	return smoothness
}

// loadStamp stores a window of a star's pixels less pedestal, and the inverse variance of its sky: 0
// where masked. Both are in units of the sky's noise, which keeps any unit of flux within float32.
func (d *Dataset) loadStamp(pixels, weights []float32, s *Source, w Window, pedestal float64) {
	first := (d.Set.Ny/2-w.Ny/2)*d.Set.Nx + d.Set.Nx/2 - w.Nx/2
	crop := func(dst, src []float32) {
		linalg.Copy(linalg.AsMat(dst, w.Ny, w.Nx), matrix{Rows: w.Ny, Cols: w.Nx, Stride: d.Set.Nx, Data: src[first:]})
	}
	crop(pixels, s.Stamp)
	if s.Weight == nil {
		linalg.Fill(weights, 1)
	} else {
		crop(weights, s.Weight)
		linalg.Scale(weights, float32(s.sigma), weights) // twice, since the square could overflow
		linalg.Scale(weights, float32(s.sigma), weights)
	}
	for i, pixel := range pixels {
		if star.Masked(pixel) || pixel == 0 && isBlank(s.Stamp, first+i/w.Nx*d.Set.Nx+i%w.Nx, d.Set.Nx) {
			pixels[i], weights[i] = 0, 0
		}
	}
	linalg.Scale(pixels, float32(1/s.sigma), pixels)
	linalg.Clamp(pixels, pixels, -initial.maxSignal, initial.maxSignal)
	linalg.AddScalar(pixels, float32(-pedestal), pixels)
}

// isBlank reports whether pixel i lies in a run of exact zeros, as beyond the edge of a resampled image.
func isBlank(stamp []float32, i, nx int) bool {
	isZero := func(j int) bool { return j < 0 || j >= len(stamp) || stamp[j] == 0 }
	return isZero(i-1) && isZero(i+1) || isZero(i-nx) && isZero(i+nx)
}
