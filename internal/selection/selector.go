// Package selection separates stars from other sources. Each source is measured on its own
// pixels, so a VIGNET and an image give the same selection.
package selection

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/lambdarca/lrca/internal/catalog"
	"github.com/lambdarca/lrca/internal/image"
	"github.com/lambdarca/lrca/internal/parallel"
	"github.com/lambdarca/lrca/internal/robust"
	"github.com/lambdarca/lrca/options"
)

// Values of Source.Rejected. Rejected sources are counted and left out of the set.
const (
	faint         = "faint"
	tooSharp      = "too sharp"
	extended      = "extended"
	notStarShaped = "not star-shaped"
	// Duplicate marks a second peak, or a second row, of one source.
	Duplicate = "part of another source"
	noLocus   = "without a stellar locus"
	surplus   = "beyond InputOptions.MaxStars"
)

const (
	candidatesPerStar = 4    // × MaxStars bounds the candidates that are stored for a chip
	maxDropped        = 1000 // unusable sources that stay in the set, with their reason
)

// Selector accumulates measured sources in bounded memory.
type Selector struct {
	options    options.Input
	scale      int
	candidates [][]*candidate // for each chip
	kept       []*candidate   // regardless of shape
	counts     catalog.Counts // of the sources left out
}

// Result is a selection with its median measurements, which are NaN without stars.
type Result struct {
	Sources         []catalog.Source // in the order of reading
	Brightest       []catalog.Source // the usable stars, by descending S/N
	FWHM, MajorFWHM float64
	ShiftX, ShiftY  float64 // from the positions to the measured centroids
	Details         string  // to append to a sentence that counts the stars
}

// NewSelector takes options with their defaults filled in. A scale of 1 suits sources up to about 20 pixels wide, and n those n times as wide.
func NewSelector(o options.Input, chipCount, scale int) *Selector {
	return &Selector{options: o, scale: scale, candidates: make([][]*candidate, chipCount), counts: catalog.Counts{}}
}

// Add adds a source without measuring it.
func (s *Selector) Add(source catalog.Source) { s.addCandidate(&candidate{Source: source}) }

// Measure measures each sources[i] on getCutout(i), in parallel, updates it and adds it.
func (s *Selector) Measure(sources []catalog.Source, getCutout func(i int) Cutout) {
	batch := make([]*candidate, len(sources))
	parallel.For(s.options.Threads, len(sources), func(_, i int) {
		batch[i] = &candidate{Source: sources[i]}
		batch[i].measure(getCutout(i), s.options.MinSNR, s.scale)
	})
	rejectDuplicates(batch)
	for i, c := range batch {
		sources[i] = c.Source
		s.addCandidate(c)
	}
}

// rejectDuplicates keeps one of the sources whose fits converged on the same centroid: the nearest to it.
// A fit would take their common noise for a feature of the PSF at their position.
func rejectDuplicates(batch []*candidate) {
	occupied := map[[3]int]bool{}
	compareShifts := func(a, b *candidate) int {
		return cmp.Compare(math.Hypot(a.shiftX, a.shiftY), math.Hypot(b.shiftX, b.shiftY))
	}
	for _, c := range slices.SortedStableFunc(slices.Values(batch), compareShifts) {
		if c.Dropped != "" || isRejected(c) {
			continue
		}
		x, y := image.NearestPixel(c.X+c.shiftX), image.NearestPixel(c.Y+c.shiftY)
		for i := range 9 {
			if occupied[[3]int{x + i%3 - 1, y + i/3 - 1, c.Chip}] {
				c.Rejected = Duplicate
			}
		}
		occupied[[3]int{x, y, c.Chip}] = true
	}
}

func (s *Selector) addCandidate(c *candidate) {
	switch {
	case s.options.Select == options.SelectNone, c.Rejected == "" && c.Dropped != "" && len(s.kept) < maxDropped:
		s.kept = append(s.kept, c)
	case c.Rejected != "" || c.Dropped != "":
		s.counts[cmp.Or(c.Rejected, c.Dropped)]++
	case c.fwhm < s.options.MinFWHM:
		s.counts[tooSharp]++
	case c.fwhm > s.options.MaxFWHM:
		s.counts[extended]++
	default:
		list, capacity := &s.candidates[c.ChipIndex], candidatesPerStar*s.options.MaxStars
		*list = append(*list, c)
		if len(*list) >= capacity+capacity/2 {
			*list = s.keepBrightest(*list, capacity)
		}
	}
}

func (s *Selector) keepBrightest(list []*candidate, count int) []*candidate {
	if len(list) <= count {
		return list
	}
	slices.SortStableFunc(list, compareSNR)
	s.counts[surplus] += len(list) - count
	return slices.Delete(list, count, len(list))
}

// Select classifies the candidates of all chips. It may be called once.
func (s *Selector) Select() (result Result) {
	classify(s.candidates)
	for _, list := range s.candidates {
		for _, c := range list {
			if isRejected(c) {
				s.counts[c.Rejected]++
			}
		}
		s.kept = append(s.kept, s.keepBrightest(slices.DeleteFunc(list, isRejected), s.options.MaxStars)...)
	}
	slices.SortFunc(s.kept, func(a, b *candidate) int { return cmp.Or(a.Sequence-b.Sequence, a.ChipIndex-b.ChipIndex) })
	var stars []*candidate
	for _, c := range s.kept {
		result.Sources = append(result.Sources, c.Source)
		if c.Dropped != "" {
			s.counts[c.Dropped]++
		} else if c.snr > 0 && !isRejected(c) {
			stars = append(stars, c)
		}
	}
	slices.SortStableFunc(stars, compareSNR)
	for _, c := range stars {
		result.Brightest = append(result.Brightest, c.Source)
	}
	result.FWHM = computeMedian(stars, func(c *candidate) float64 { return c.fwhm })
	result.MajorFWHM = computeMedian(stars, func(c *candidate) float64 { return c.majorFWHM })
	result.ShiftX = computeMedian(stars, func(c *candidate) float64 { return c.shiftX })
	result.ShiftY = computeMedian(stars, func(c *candidate) float64 { return c.shiftY })
	if len(stars) > 0 {
		result.Details += fmt.Sprintf(", FWHM %.2f pixels", result.FWHM)
	}
	if len(s.counts) > 0 {
		result.Details += "; left out: " + s.counts.String()
	}
	return result
}

func computeMedian(candidates []*candidate, getValue func(*candidate) float64) float64 {
	values := make([]float64, len(candidates))
	for i, c := range candidates {
		values[i] = getValue(c)
	}
	return robust.Median(values)
}

func isRejected(c *candidate) bool { return c.Rejected != "" }

// compareSNR orders candidates by descending signal-to-noise ratio, which is infinite in an image without noise.
func compareSNR(a, b *candidate) int {
	return cmp.Or(cmp.Compare(b.snr, a.snr), cmp.Compare(b.amplitude, a.amplitude))
}
