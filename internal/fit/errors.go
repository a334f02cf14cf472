package fit

import (
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/basis"
	"github.com/lambdarca/lrca/internal/compress"
	"github.com/lambdarca/lrca/internal/covariance"
	"github.com/lambdarca/lrca/internal/forward"
	"github.com/lambdarca/lrca/internal/linalg"
	"github.com/lambdarca/lrca/internal/model"
	"github.com/lambdarca/lrca/internal/optics"
	"github.com/lambdarca/lrca/internal/posterior"
	"github.com/lambdarca/lrca/options"
)

// errorParams holds the tuned constants of the stored posterior.
var errorParams = struct {
	coreFWHM   float64 // side of the errors that are stored as images; it covers the weight of the moments, and the first rings
	minScatter float64 // of the stars' shapes; less is far below any fit's error
	// calibration multiplies the errors of the approximate Hessian. It averages the stars' information over pixel phases and
	// colours, and takes the prior as known, so it understates them, by about this factor on the simulator's presets.
	calibration float64
	maxSide     int // of a realisation's short-range grid, which has two nodes to the distance between stars
}{coreFWHM: 8, minScatter: 1e-5, calibration: 1.15, maxSide: 256}

// finalSolve holds the factors of the last solve's covariance, and the statistics that they were built from.
type finalSolve struct {
	factors    *posterior.Preconditioner
	statistics *posterior.Statistics
	residuals  []shapeResidual // of a series
}

// findCoreSize returns the side, in samples, of errors that are stored as images.
func findCoreSize(p *problem, grid forward.ModelGrid) int {
	return min(8*int(math.Ceil(errorParams.coreFWHM*p.data.FWHMPx/grid.StepPx/8)), grid.Size)
}

// listErrorBlocks returns the independent parts of the error of psf, which was derived from an iterate.
func listErrorBlocks(p *problem, it iterate, psf compress.Components) []covariance.Block {
	if it.final.factors == nil { // the optics alone
		return nil
	}
	at := posterior.Linearisation{Instrument: it.Instrument, Mean: it.Theta[0], Statistics: it.final.statistics}
	if it.PriorMean == nil { // which would fix the instrument
		at.Unknowns = p.unknowns
	}
	blocks := it.final.factors.ExportFactors(at, psf.Alpha.Cols, func(factors linalg.Mat[float64]) linalg.Mat[float64] {
		alpha, _ := it.Design.ToModel(factors)
		linalg.Scale(alpha.Data, errorParams.calibration, alpha.Data)
		return alpha
	})
	blocks = append(blocks, listRefractionBlocks(p, it, psf)...)
	if p.Solver == options.SolverProximal || p.Rank > 0 { // psf is not the posterior mean
		c := p.newCompressor(it)
		c.Rank = 0
		blocks = append(blocks, c.DescribeDeviation(psf, c.Decompose(it.Synthesise(linalg.Heap)...), findCoreSize(p, it.Instrument.Grid))...)
	}
	return blocks
}

// addOpticalErrors adds those of a solution to the posterior of a model that holds it.
func addOpticalErrors(p *problem, solution *optics.Solution, params *model.Params) error {
	block, err := solution.ComputeErrorBlock(params, findCoreSize(p, params.Grid))
	if err != nil {
		return err
	}
	posterior := newPosterior(nil, params.Terms)
	if params.Posterior != nil {
		if posterior, err = params.Posterior.Decode(); err != nil {
			return err
		}
	}
	widened := *posterior
	widened.Blocks = append(slices.Clip(widened.Blocks), block)
	params.Posterior = covariance.Store(&widened)
	return nil
}

// buildPosterior returns that of a model that was built from an iterate, given listErrorBlocks.
func buildPosterior(p *problem, it iterate, psf *model.Model, blocks []covariance.Block) *covariance.Stored {
	posterior := newPosterior(blocks, psf.Params().Terms)
	posterior.ShortRange = describeShortRange(p, it, psf)
	return covariance.Store(addUnresolvedModes(p, it, psf, posterior))
}

// describeShortRange returns the error from variation that is too fine for the model, or nil if the stars show none. Where there
// is a short-range term, it is the kriging variance. Otherwise it is the stars' scatter about the model beyond their noise, which
// cannot be told from a scatter of their own. A series has addUnresolvedModes instead: it
// kriges each exposure alone, so its kriging variance includes the static variation that the harmonics follow.
func describeShortRange(p *problem, it iterate, psf *model.Model) *covariance.ShortRange {
	if len(p.data.Set.Exposures) > 1 {
		return nil
	}
	field, scatter := psf.Params().Field, it.Noise.GetShapeScatter()
	side := min(2+int(2*math.Sqrt(float64(len(it.Stars)))), errorParams.maxSide)
	s := &covariance.ShortRange{Min: field.Min, Max: field.Max, Nodes: [2]int{side, side}}
	if slices.Max(scatter[:]) > errorParams.minScatter {
		s.Deviations = listNoise([]linalg.Mat[float64]{linalg.AsMat(scatter[:], 1, len(scatter))})
	}
	for _, term := range psf.Params().Terms {
		if b, ok := term.Basis.(*basis.ShortRange); ok {
			s.Min, s.Max, s.Nodes, s.Deviations = b.Min, b.Max, b.Nodes, listNoise(b.ErrorFactors)
		}
	}
	if s.Deviations == nil {
		return nil
	}
	size := findCoreSize(p, it.Instrument.Grid)
	blurs := computeBlurs(psf, size)
	linalg.Scale(blurs.Data, float32(p.data.GetShapeUnit()), blurs.Data)
	s.Blurs = covariance.NewImageBlock(linalg.Mat[float64]{}, blurs, size)
	return s
}

func listNoise(factors []linalg.Mat[float64]) (all []covariance.Noise) {
	for i, factor := range factors {
		noise := covariance.NewNoise(factor)
		noise.Stream += uint32(i) // exposures without stars have equal factors
		all = append(all, noise)
	}
	return all
}

// newPosterior returns the blocks together with the errors of the terms' functions.
func newPosterior(blocks []covariance.Block, terms []basis.Named) *covariance.Posterior {
	posterior := &covariance.Posterior{Blocks: blocks}
	for _, term := range terms {
		switch b := term.Basis.(type) {
		case *basis.Exposures:
			posterior.Exposures = listNoise(b.ErrorFactors)
		case *basis.ChipSteps:
			posterior.Chips = listNoise(b.ErrorFactors)
		}
	}
	return posterior
}
