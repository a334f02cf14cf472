// Package covariance holds the factors of a model's posterior covariance, as a model file stores them.
// An error of the PSF is linear in independent standard normal numbers z. Each block adds
//
//	δPSF(c, λ) = Σ_i Σ_k (Spatial_i · V(c)) · z_ik / √(1 + gain_i·value_k) · image_k(λ),
//
// for the model's basis functions V. The functions that were estimated from the stars have errors of their own.
package covariance

import (
	"encoding/json/v2"
	"fmt"
	"slices"
	"sync"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/polar"
)

// Limits on a block, far above a fit's.
const (
	maxPlanes = 64
	maxDegree = 1024
	maxNodes  = 1 << 20
)

// MaxMomentOrder is the highest azimuthal order that matters to second moments. Higher ones enter with the square of the ellipticity.
const MaxMomentOrder = 4

// Posterior is the covariance of a model's errors. It is immutable.
type Posterior struct {
	Blocks     []Block
	Unresolved *Unresolved `json:",omitzero"` // of a series
	// Exposures has, for each exposure of a series, a factor F of its coefficients' covariance FᵀF.
	Exposures []Noise `json:",omitempty"`
	// Chips has a factor for the Factors of each basis.ChipPlane.
	Chips      []Noise     `json:",omitempty"`
	ShortRange *ShortRange `json:",omitzero"`
}

// ShortRange is the error from variation over the distance between stars, or less.
type ShortRange struct {
	// Blurs has no spatial factor, and basis.ShapeCount images. Their coefficients are correlated over about two nodes of a grid.
	Blurs    Block
	Min, Max basis.Point
	Nodes    [2]int
	// Deviations has one row for each exposure. It holds the coefficients' standard
	// deviations as basis.ShortRange holds its values, or once for all the nodes.
	Deviations []Noise
}

func (s *ShortRange) check(gridSize int) error {
	if min(s.Nodes[0], s.Nodes[1]) < 2 || s.Nodes[0] > maxNodes/s.Nodes[1] {
		return fmt.Errorf("the grid has %d×%d nodes, expected at least 2×2 and at most %d", s.Nodes[0], s.Nodes[1], maxNodes)
	}
	cols := s.Nodes[0] * s.Nodes[1] * basis.ShapeCount
	for _, n := range s.Deviations {
		if !n.Factor.hasCols(cols) && (len(s.Deviations) != 1 || !n.Factor.hasCols(basis.ShapeCount)) {
			return fmt.Errorf("an exposure has %d standard deviations, expected %d", n.Factor.Cols, cols)
		}
	}
	return s.Blurs.checkBlurs(gridSize)
}

// Unresolved stands for the changes between a series' exposures that its model lacks.
type Unresolved struct {
	// Blurs has no spatial factor, and basis.ShapeCount images. Their coefficients have the variance
	// Excess, are independent in each exposure, and vary slowly over the field.
	Blurs  Block
	Excess float64
	// Variances are those of δT/T, e1 and e2 that an Excess of 1 adds. The rest of the series' posterior gives the same.
	Variances [basis.ShapeCount]float64
	// NewExcess is the least Excess of an exposure that is fitted later.
	NewExcess float64
}

// Noise is the error of some of a basis's numbers.
type Noise struct {
	Stream uint32 // selects the random numbers; errors are independent unless they share it
	Factor Matrix
}

// NewNoise returns noise with a stream of its own.
func NewNoise[T linalg.Float](factor linalg.Mat[T]) Noise {
	stored := Quantise(factor)
	return Noise{stored.Hash(), stored}
}

// Block is one independent part of the error.
type Block struct {
	Spatial Matrix    `json:",omitzero"`  // spatial mode × basis function
	Gains   []float32 `json:",omitempty"` // by spatial mode; empty for zeros
	// Each image has Planes planes across the band, at spectral.Knots, on the central Size × Size samples of the model grid.
	Planes, Size int
	// The images are either rows of samples, or for each azimuthal order rows of polar coefficients, which serve both its phases.
	Images      Matrix  `json:",omitzero"`
	Orders      []Order `json:",omitempty"`
	RoundDegree int     `json:",omitzero"`
}

// Order holds a block's images of one azimuthal order.
type Order struct {
	Factor Matrix    // image × (plane, ring)
	Values []float32 `json:",omitempty"` // by image; empty for zeros
}

// NewImageBlock returns the block of images of a given side, whose coefficients are independent in each spatial mode.
func NewImageBlock(spatial linalg.Mat[float64], images linalg.Mat[float32], size int) Block {
	return Block{Spatial: Quantise(spatial), Planes: images.Cols / (size * size), Size: size, Images: Quantise(images)}
}

// Shape returns the layout of the polar coefficients of a number of images.
func (b *Block) Shape(count int) polar.Shape {
	return polar.Shape{Fields: count, Planes: b.Planes, Degree: len(b.Orders) - 1, RoundDegree: b.RoundDegree}
}

// Stream selects the block's random numbers. Models share it only if they share the block.
func (b *Block) Stream() uint32 {
	stream := b.Spatial.Hash() + b.Images.Hash()
	for _, o := range b.Orders {
		stream += o.Factor.Hash()
	}
	return stream
}

// ComputeVariances returns that of the coefficient of each (spatial mode, image) of order m.
func (b *Block) ComputeVariances(m int) linalg.Mat[float32] {
	o := b.Orders[m]
	variances := linalg.NewMat[float32](b.Spatial.Rows(), o.Factor.Rows())
	linalg.Fill(variances.Data, 1)
	for i, gain := range b.Gains {
		for k, value := range o.Values {
			variances.Set(i, k, 1/(1+max(gain*value, 0)))
		}
	}
	return variances
}

// Check rejects factors that do not suit a model of the given grid side, number of basis functions and terms.
func (p *Posterior) Check(gridSize, functionCount int, terms []basis.Named) error {
	for i := range p.Blocks {
		b := &p.Blocks[i]
		if !b.Spatial.hasCols(functionCount) || len(b.Gains) > b.Spatial.Rows() {
			return fmt.Errorf("block %d of the posterior has %d basis functions and %d gains, expected %d and a gain for each spatial mode", i+1, b.Spatial.Cols, len(b.Gains), functionCount)
		}
		if err := b.checkImages(gridSize); err != nil {
			return fmt.Errorf("block %d of the posterior: %w", i+1, err)
		}
	}
	if u := p.Unresolved; u != nil {
		if len(p.Exposures) == 0 || u.Excess < 0 {
			return fmt.Errorf("the posterior has an unresolved excess of %g in %d exposures, expected 0 or more in at least one", u.Excess, len(p.Exposures))
		}
		if err := u.Blurs.checkBlurs(gridSize); err != nil {
			return fmt.Errorf("the posterior's unresolved changes: %w", err)
		}
	}
	if p.ShortRange != nil {
		if err := p.ShortRange.check(gridSize); err != nil {
			return fmt.Errorf("the posterior's short range: %w", err)
		}
	}
	for _, term := range terms {
		var all []Noise
		var count, cols int
		switch b := term.Basis.(type) {
		case *basis.Exposures:
			all, count, cols = p.Exposures, len(b.Coefficients), len(b.Scales)
		case *basis.ChipSteps:
			all, count, cols = p.Chips, len(b.Planes), basis.ShapeCount*basis.PlaneRegressorCount
		default:
			continue
		}
		if len(all) != count || slices.ContainsFunc(all, func(n Noise) bool { return !n.Factor.hasCols(cols) }) {
			return fmt.Errorf("the posterior has %d factors for the term %q, expected %d of %d columns", len(all), term.Name, count, cols)
		}
	}
	return nil
}

func (b *Block) checkBlurs(gridSize int) error {
	if err := b.checkImages(gridSize); err != nil {
		return err
	}
	if len(b.Orders) > 0 || b.Images.Rows() != basis.ShapeCount {
		return fmt.Errorf("it needs %d images and no orders", basis.ShapeCount)
	}
	return nil
}

func (b *Block) checkImages(gridSize int) error {
	switch {
	case b.Planes < 1 || b.Planes > maxPlanes || b.Size < 2 || b.Size > gridSize || b.Size%2 != 0:
		return fmt.Errorf("it has %d planes of side %d, expected 1 to %d of an even side up to %d", b.Planes, b.Size, maxPlanes, gridSize)
	case len(b.Orders) > maxDegree || b.RoundDegree < 0 || b.RoundDegree > maxDegree:
		return fmt.Errorf("its degrees are %d and %d; the limit is %d", len(b.Orders)-1, b.RoundDegree, maxDegree)
	case len(b.Orders) == 0 && !b.Images.hasCols(b.Planes*b.Size*b.Size):
		return fmt.Errorf("its images have %d samples, expected %d", b.Images.Cols, b.Planes*b.Size*b.Size)
	}
	for m, o := range b.Orders {
		if cols := b.Planes * b.Shape(1).Rings(m); !o.Factor.hasCols(cols) || len(o.Values) > o.Factor.Rows() {
			return fmt.Errorf("order %d has %d columns and %d values, expected %d columns and a value for each row", m, o.Factor.Cols, len(o.Values), cols)
		}
	}
	return nil
}

// Stored is a posterior, or the JSON of one. Each is converted to the other on first use, so opening a model decodes nothing.
type Stored struct {
	Decode func() (*Posterior, error)
	Encode func() ([]byte, error)
}

// Store returns the stored form of p.
func Store(p *Posterior) *Stored { return storeLazily(func() (*Posterior, error) { return p, nil }) }

func storeLazily(compute func() (*Posterior, error)) *Stored {
	decode := sync.OnceValues(compute)
	return &Stored{decode, sync.OnceValues(func() ([]byte, error) {
		p, err := decode()
		if err != nil {
			return nil, err
		}
		return json.Marshal(p)
	})}
}

// Open returns the posterior that Encode gave data for.
func Open(data []byte) *Stored {
	return &Stored{
		Decode: sync.OnceValues(func() (*Posterior, error) {
			p := new(Posterior)
			return p, json.Unmarshal(data, p)
		}),
		Encode: func() ([]byte, error) { return data, nil },
	}
}

// SelectExposure returns the posterior that goes with basis.SelectExposure, or nil if s is nil.
func (s *Stored) SelectExposure(number int) *Stored {
	if s == nil {
		return nil
	}
	return storeLazily(func() (*Posterior, error) {
		p, err := s.Decode()
		if err != nil {
			return nil, err
		}
		selected := *p
		selected.ShortRange = nil
		if p.ShortRange != nil && number >= 1 && number <= len(p.ShortRange.Deviations) {
			shortRange := *p.ShortRange
			shortRange.Deviations = shortRange.Deviations[number-1 : number]
			selected.ShortRange = &shortRange
		}
		if number >= 1 && number <= len(p.Exposures) {
			selected.Exposures = p.Exposures[number-1 : number]
		}
		return &selected, nil
	})
}
